#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <optional>
#include <stop_token>

#include "platform/status.h"

namespace dbe {

// Long enough for a server that is starting or being restarted.
inline constexpr absl::Duration kUsualRetryPatience = absl::Seconds(10);

// Paces the attempts at something that fails with kUnavailable. With endless patience it also outwaits a full disk
// or a limit, and logs each new cause.
class Retrier {
 public:
  Retrier(absl::Duration patience, std::stop_token stop) : patience_(patience), stop_(std::move(stop)) {}

  // After a failed attempt: waits and returns true if there is to be another.
  bool Again(const Status& status);
  // Starts the patience anew.
  void Progressed();

 private:
  const absl::Duration patience_;
  const std::stop_token stop_;
  std::optional<absl::Time> failing_since_;
  Status logged_;
};

Status Retry(absl::Duration patience, const std::stop_token& stop, absl::FunctionRef<Status()> attempt);

}  // namespace dbe
