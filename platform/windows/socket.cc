#include "platform/socket.h"

#include <ws2tcpip.h>

#include "platform/native.h"
#include "platform/windows/win32.h"

namespace dbe {

// Windows does that by default, and its SO_REUSEADDR would share the port.
void AllowRebinding(int /*socket*/) {}

Descriptor native::OpenListeningSocket(int family) {
  Descriptor socket =
      win32::Own(::WSASocketW(family, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT));
  u_long on = 1;
  const int off = 0;
  if (family == AF_INET6)
    ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, reinterpret_cast<const char*>(&off), sizeof off);
  return socket.valid() && ::ioctlsocket(socket.get(), FIONBIO, &on) == 0 ? std::move(socket) : Descriptor();
}

int native::LastSocketError() { return ::WSAGetLastError(); }

Descriptor Listener::Accept() const { return win32::Own(::accept(socket_.get(), nullptr, nullptr)); }

}  // namespace dbe
