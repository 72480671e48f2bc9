#include "platform/waker.h"

#include <algorithm>
#include <array>

#include "platform/windows/win32.h"

namespace dbe {
namespace {

using win32::HandleOf;

Descriptor NewEvent() {
  Descriptor event = win32::Own(::CreateEventW(nullptr, FALSE, FALSE, nullptr));
  DBE_CHECK(event.valid(), "error {}", ::GetLastError());
  return event;
}

bool IsReadable(int socket) {
  fd_set sockets = {1, {static_cast<SOCKET>(socket)}};
  timeval at_once = {};
  return ::select(0, &sockets, nullptr, nullptr, &at_once) != 0;
}

}  // namespace

Waker::Waker() : event_(NewEvent()) {}

void Waker::Wake() const { ::SetEvent(HandleOf(event_)); }

bool Waker::Wait(absl::Duration timeout, int socket) const {
  const auto milliseconds = static_cast<DWORD>(absl::ToInt64Milliseconds(
      absl::Ceil(std::clamp(timeout, absl::ZeroDuration(), absl::Hours(24)), absl::Milliseconds(1))));
  if (socket < 0) {
    ::WaitForSingleObject(HandleOf(event_), milliseconds);
    return false;
  }
  if (IsReadable(socket)) return true;
  const Descriptor arrival = NewEvent();
  ::WSAEventSelect(socket, HandleOf(arrival), FD_READ | FD_ACCEPT | FD_CLOSE);
  const std::array<HANDLE, 2> events = {HandleOf(event_), HandleOf(arrival)};
  ::WaitForMultipleObjects(events.size(), events.data(), FALSE, milliseconds);
  // Without this the next wait could be signalled for the same arrival, and accepted sockets would inherit the event.
  WSANETWORKEVENTS ignored = {};
  ::WSAEnumNetworkEvents(socket, nullptr, &ignored);
  ::WSAEventSelect(socket, nullptr, 0);
  return IsReadable(socket);
}

}  // namespace dbe
