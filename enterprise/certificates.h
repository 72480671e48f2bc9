// Certificates for an installation that has none.
#pragma once

#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe {

// Writes `ca`, `server` and `client` in `folder`, each as .pem and .key. The server's covers this machine's name,
// loopback, and `names`, which are host names or addresses. It replaces no file.
Status MakeCertificates(const Path& folder, std::vector<std::string> names);

}  // namespace dbe
