#include "platform/waker.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace dbe {

Waker::Waker() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) { DBE_CHECK(event_.valid(), "error {}", errno); }

void Waker::Wake() const { ::eventfd_write(event_.get(), 1); }

bool Waker::Wait(absl::Duration timeout, int socket) const {
  std::array<pollfd, 2> watched = {{{event_.get(), POLLIN, 0}, {socket, POLLIN, 0}}};
  const timespec limit = absl::ToTimespec(std::clamp(timeout, absl::ZeroDuration(), absl::Hours(24)));
  ::ppoll(watched.data(), watched.size(), &limit, nullptr);
  if (watched[0].revents != 0) {
    eventfd_t count = 0;
    ::eventfd_read(event_.get(), &count);
  }
  return watched[1].revents != 0;
}

}  // namespace dbe
