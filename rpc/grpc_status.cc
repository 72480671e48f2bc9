#include "rpc/grpc_status.h"

#include <grpc/support/log.h>

#include "platform/system.h"

namespace dbe {

void SilenceGrpcLog() {
  if (!Environment("GRPC_VERBOSITY")) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace dbe
