// The gRPC credentials of both ends of a link.
#pragma once

#include <memory>

#include "config/config.h"
#include "rpc/remote.h"

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace dbe {

// Reads the certificates and the key, to fail early if they are missing or do not match.
Status CheckTls(const ListenConfig& listen);
StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const ListenConfig& listen);
StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(const RemoteAddress& address);

}  // namespace dbe
