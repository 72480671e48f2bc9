// The parent writes a ticket for each socket into a pipe. A pipe cannot be waited for as sockets can, so a thread of
// the child redeems the tickets and passes the numbers on through a pair of sockets.
#include <thread>

#include "platform/connection.h"
#include "platform/windows/win32.h"

namespace dbe {
namespace {

using win32::HandleOf;
using win32::Outcome;
using win32::Own;

StatusOr<std::pair<Descriptor, Descriptor>> SocketPair() {
  sockaddr_in place = {.sin_family = AF_INET};
  place.sin_addr.s_addr = ::htonl(INADDR_LOOPBACK);
  auto* const address = reinterpret_cast<sockaddr*>(&place);
  int size = sizeof place;
  const Descriptor listener = Own(::socket(AF_INET, SOCK_STREAM, 0));
  Descriptor near_end = Own(::socket(AF_INET, SOCK_STREAM, 0));
  const int on = 1;
  DBE_TRY(Outcome(
      ::bind(listener.get(), address, size) == 0 && ::listen(listener.get(), SOMAXCONN) == 0 &&
          ::getsockname(listener.get(), address, &size) == 0 && ::connect(near_end.get(), address, size) == 0 &&
          ::getsockname(near_end.get(), address, &size) == 0 &&
          ::setsockopt(near_end.get(), IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<const char*>(&on), sizeof on) == 0,
      "create", "a channel to the director"));
  while (true) {
    Descriptor far_end = Own(::accept(listener.get(), nullptr, nullptr));
    DBE_TRY(Outcome(far_end.valid(), "create", "a channel to the director"));
    if (PeerOf(far_end) == Endpoint{"127.0.0.1", ::ntohs(place.sin_port)})
      return std::pair(std::move(near_end), std::move(far_end));
  }
}

void RedeemTickets(const Descriptor& out) {
  WSAPROTOCOL_INFOW ticket = {};
  DWORD got = 0;
  while (::ReadFile(::GetStdHandle(STD_INPUT_HANDLE), &ticket, sizeof ticket, &got, nullptr) && got == sizeof ticket) {
    const auto number = static_cast<int>(::WSASocketW(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO,
                                                      &ticket, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT));
    if (number >= 0) ::send(out.get(), reinterpret_cast<const char*>(&number), sizeof number, 0);
  }
}

}  // namespace

StatusOr<std::pair<SocketChannel, Descriptor>> SocketChannel::Create() {
  // Room for a burst of connections while the child is still starting.
  constexpr DWORD kBufferBytes = 2048 * sizeof(WSAPROTOCOL_INFOW);
  HANDLE reading = nullptr;
  HANDLE writing = nullptr;
  DBE_TRY(Outcome(::CreatePipe(&reading, &writing, nullptr, kBufferBytes), "create", "a channel to a worker"));
  DWORD mode = PIPE_NOWAIT;
  ::SetNamedPipeHandleState(writing, &mode, nullptr, nullptr);
  return std::pair(SocketChannel(Own(writing)), Own(reading));
}

StatusOr<SocketChannel> SocketChannel::FromStandardInput() {
  DBE_ASSIGN(auto ends, SocketPair());
  std::thread(RedeemTickets, std::move(ends.first)).detach();
  return SocketChannel(std::move(ends.second));
}

bool SocketChannel::Send(const Descriptor& connection, int child_id) const {
  WSAPROTOCOL_INFOW ticket = {};
  DWORD put = 0;
  return ::WSADuplicateSocketW(connection.get(), child_id, &ticket) == 0 &&
         ::WriteFile(HandleOf(end_), &ticket, sizeof ticket, &put, nullptr) && put == sizeof ticket;
}

Descriptor SocketChannel::Receive() const {
  int number = -1;
  const bool got = ::recv(end_.get(), reinterpret_cast<char*>(&number), sizeof number, 0) == sizeof number;
  return Descriptor(got ? number : -1, Descriptor::Kind::kSocket);
}

}  // namespace dbe
