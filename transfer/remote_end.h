#pragma once

#include <memory>

#include "rpc/remote.h"
#include "transfer/file_end.h"

namespace dbe {

// `host` must outlive it.
std::unique_ptr<FileEnd> MakeRemoteEnd(Remote& host, pb::SharedPlace place);

}  // namespace dbe
