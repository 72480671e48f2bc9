#include "rpc/retry.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/log.h"
#include "platform/system.h"

namespace dbe {

bool Retrier::Again(const Status& status) {
  if (!absl::IsUnavailable(status) && !(absl::IsResourceExhausted(status) && patience_ == absl::InfiniteDuration()))
    return false;
  if (!failing_since_) failing_since_ = absl::Now();
  const absl::Duration failing_for = absl::Now() - *failing_since_;
  if (failing_for >= patience_) return false;
  // A restart that is over within a second is not worth a line.
  if (patience_ > kUsualRetryPatience && failing_for >= absl::Seconds(1) && std::exchange(logged_, status) != status) {
    LogWarning("{}; retrying", Message(status));
  }
  return SleepUnlessStopped(stop_, std::clamp(failing_for / 4, absl::Milliseconds(20), absl::Seconds(1)));
}

void Retrier::Progressed() {
  failing_since_.reset();
  if (!std::exchange(logged_, Ok()).ok()) LogInfo("connected again");
}

Status Retry(absl::Duration patience, const std::stop_token& stop, absl::FunctionRef<Status()> attempt) {
  Retrier retrier(patience, stop);
  Status status = attempt();
  while (retrier.Again(status)) status = attempt();
  if (status.ok()) retrier.Progressed();
  return status;
}

}  // namespace dbe
