// What the portable files of this folder and each system's own need from each other.
// Nothing outside the folder includes it.
#pragma once

#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe::native {

// Neither is durable yet.
Status Rename(const Path& from, const Path& to);
Status MakeDirectory(const Path& path);
// The permissions and, where that is allowed, the owner.
Status CopyRights(const Path& from, const Path& to);

// A TCP socket that does not block, is not inherited, and can take a port again at once after a restart.
Descriptor OpenListeningSocket(int family);
int LastSocketError();

// For Subtree.
StatusOr<std::vector<std::string>> NamesIn(const std::string& path);
Status NotFollowed(std::string_view action, const std::string& path);

}  // namespace dbe::native
