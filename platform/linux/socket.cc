#include "platform/socket.h"

#include <sys/socket.h>

#include <cerrno>

#include "platform/native.h"

namespace dbe {

void AllowRebinding(int socket) {
  const int on = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
}

Descriptor native::OpenListeningSocket(int family) {
  Descriptor socket(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (socket.valid()) AllowRebinding(socket.get());
  return socket;
}

int native::LastSocketError() { return errno; }

Descriptor Listener::Accept() const {
  return Descriptor(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

}  // namespace dbe
