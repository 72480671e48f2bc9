#include "platform/connection.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace dbe {
namespace {

uint64_t IdentityOf(int number) {
  struct stat facts = {};
  return ::fstat(number, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

class AdoptedConnection final : public Connection {
 public:
  explicit AdoptedConnection(Descriptor socket)
      : Connection(socket), number_(socket.get()), identity_(IdentityOf(number_)), socket_(std::move(socket)) {}

  void PassTo(const Entrance& entrance) override { entrance.adopt(socket_.Release()); }
  bool IsOpen() const override { return IdentityOf(number_) == identity_; }

  void HangUp() override {
    // A copy cannot become another connection between the check and its use.
    const Descriptor copy(::fcntl(number_, F_DUPFD_CLOEXEC, 0));
    if (IdentityOf(copy.get()) == identity_) ::shutdown(copy.get(), SHUT_RDWR);
  }

 private:
  const int number_;
  const uint64_t identity_;
  Descriptor socket_;
};

// One byte with room for one descriptor.
struct SocketMessage {
  SocketMessage() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  char byte = 0;
  iovec part = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr header = {};
};

}  // namespace

const bool kConnectionsAreRelayed = false;

std::shared_ptr<Connection> Connection::Of(Descriptor socket) {
  return std::make_shared<AdoptedConnection>(std::move(socket));
}

std::optional<Endpoint> Connection::PeerBehind(const Endpoint& seen) { return seen; }

StatusOr<std::pair<SocketChannel, Descriptor>> SocketChannel::Create() {
  std::array<int, 2> ends = {};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError(errno, "create", "a channel to a worker");
  }
  // Room for a burst of connections while the child is still starting.
  const int buffer_bytes = 4 << 20;
  ::setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  return std::pair(SocketChannel(Descriptor(ends[0])), Descriptor(ends[1]));
}

StatusOr<SocketChannel> SocketChannel::FromStandardInput() { return SocketChannel(Descriptor(::dup(STDIN_FILENO))); }

bool SocketChannel::Send(const Descriptor& connection, int /*child_id*/) const {
  SocketMessage message;
  cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  control->cmsg_len = CMSG_LEN(sizeof(int));
  const int number = connection.get();
  std::memcpy(CMSG_DATA(control), &number, sizeof number);
  return ::sendmsg(end_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

Descriptor SocketChannel::Receive() const {
  while (true) {
    SocketMessage message;
    if (::recvmsg(end_.get(), &message.header, MSG_CMSG_CLOEXEC) != 1) return {};
    // The descriptor is missing when this process has too many open; that client retries.
    if (const cmsghdr* control = CMSG_FIRSTHDR(&message.header)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(control), sizeof number);
      return Descriptor(number);
    }
  }
}

}  // namespace dbe
