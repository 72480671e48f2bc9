#include "rpc/grpc_status.h"

#include <grpc/support/log.h>

#include <atomic>

#include "platform/log.h"
#include "platform/system.h"

namespace dbe {
namespace {

std::atomic<bool> serving = false;

void TakeLine(gpr_log_func_args* line) {
  if (serving && std::string_view(line->message).starts_with("Handshake failed"))
    LogWarning("refused a TLS connection: {}", line->message);
}

}  // namespace

void SilenceGrpcLog(bool but_refusals) {
  if (but_refusals) serving = true;
  if (!Environment("GRPC_VERBOSITY")) gpr_set_log_function(&TakeLine);
}

}  // namespace dbe
