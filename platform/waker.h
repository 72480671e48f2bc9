#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <stop_token>

#include "platform/descriptor.h"

namespace dbe {

// Lets one thread sleep on a socket while others can wake it. A wake before the wait is not lost.
class Waker {
 public:
  Waker();

  void Wake() const;
  // Returns when woken, after `timeout`, or when `socket` (if given) can be read; true in the last case.
  bool Wait(absl::Duration timeout, int socket = -1) const;

 private:
  Descriptor event_;
};

// A server's main loop, until `stop`: calls `readable` whenever `socket` is, and `tick` several times a second.
void Patrol(const std::stop_token& stop, int socket, absl::FunctionRef<void()> readable,
            absl::FunctionRef<void()> tick);

}  // namespace dbe
