#include "platform/waker.h"

#include <absl/time/clock.h>

namespace dbe {

void Patrol(const std::stop_token& stop, int socket, absl::FunctionRef<void()> readable,
            absl::FunctionRef<void()> tick) {
  constexpr absl::Duration kTickInterval = absl::Milliseconds(100);
  const Waker waker;
  const std::stop_callback wake_on_stop(stop, [&] { waker.Wake(); });
  for (absl::Time next_tick; !stop.stop_requested();) {
    if (const absl::Time now = absl::Now(); now >= next_tick || next_tick - now > kTickInterval) {
      tick();
      next_tick = absl::Now() + kTickInterval;
    } else if (waker.Wait(next_tick - now, socket)) {
      readable();
    }
  }
}

}  // namespace dbe
