// Renames, removals and links that behave as on Linux while others have the files open.
//
// NTFS does the first two itself. Shares, other file systems and Wine refuse to replace an open file, so there NAME is
// replaced in three renames: the new file to NAME.dbe-new, the old one aside, and NAME.dbe-new to NAME. Whoever misses
// NAME, after a crash too, does the last step, so nobody finds it absent. A link needs a privilege, so it is a file
// NAME.dbe-link that holds the target's path, and counts only while there is no NAME.
#pragma once

#include "platform/windows/win32.h"

namespace dbe::win32 {

// Opens a file that exists, by either of those ways too.
Descriptor Find(const Path& path, DWORD access);
// Whether it ends as those files' names do.
bool IsStandIn(const std::string& name);

}  // namespace dbe::win32
