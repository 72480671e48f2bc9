#pragma once

#include <grpcpp/support/status.h>

#include "platform/status.h"

namespace dbe {

// The two libraries number their codes alike.
inline Status FromGrpc(const grpc::Status& status) {
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

inline grpc::Status ToGrpc(const Status& status) {
  constexpr size_t kMaxMessageBytes = 2000;  // It travels as metadata, escaped, under a limit of 8 KiB.
  return {static_cast<grpc::StatusCode>(status.code()), Message(status).substr(0, kMaxMessageBytes)};
}

// gRPC would print its own account of failures that we report better.
void SilenceGrpcLog(bool but_refusals = false);

inline constexpr char kKeyMetadata[] = "authorization";
inline constexpr std::string_view kKeyPrefix = "Bearer ";

}  // namespace dbe
