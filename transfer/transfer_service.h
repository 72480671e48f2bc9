#pragma once

#include <memory>

#include "rpc/gate.h"

namespace grpc {
class Service;
}

namespace dbe {

// The host's end of copies. Both must outlive it.
std::unique_ptr<grpc::Service> MakeTransferService(const Gate& gate, const HostConfig& host);

}  // namespace dbe
