#include "platform/descriptor.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace dbe {

Descriptor::~Descriptor() {
  if (valid()) ::close(number_);
}

Status SystemError(int number, std::string_view action, std::string_view subject) {
  StatusCode code = StatusCode::kFailedPrecondition;
  if (number == ENOENT) code = StatusCode::kNotFound;
  if (number == ENOSPC || number == EDQUOT) code = StatusCode::kResourceExhausted;
  return Error(code, "cannot {} {}: {}", action, subject, std::generic_category().message(number));
}

}  // namespace dbe
