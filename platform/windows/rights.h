#pragma once

#include "platform/file.h"

namespace dbe::win32 {

// For this user, the administrators and the system. What an administrator makes is also open to our service, which
// must read the configuration and the audit that were set up for it.
SECURITY_ATTRIBUTES* PrivateRights();

// Fails if an ordinary user other than this one owns it, and so could change what a service does.
Status CheckOwnerIsTrusted(const Path& path);

}  // namespace dbe::win32
