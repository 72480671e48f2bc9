#include "platform/socket.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <cerrno>
#include <cstring>
#include <optional>

namespace dbe {
namespace {

namespace ip = boost::asio::ip;

constexpr size_t kAddressBits = 128;
constexpr size_t kMappedIpv4Bits = 96;

std::optional<ip::address> ParseAddress(const std::string& text) {
  boost::system::error_code error;
  const ip::address address = ip::make_address(text, error);
  return error ? std::nullopt : std::optional(address);
}

std::string MappedBytes(const ip::address& address) {
  const auto bytes =
      (address.is_v4() ? ip::make_address_v6(ip::v4_mapped, address.to_v4()) : address.to_v6()).to_bytes();
  return {bytes.begin(), bytes.end()};
}

Status ListenError(int number, const std::string& name) {
  if (number != EADDRINUSE) return SystemError(number, "listen on", name);
  return Refused("cannot listen on {}: the port is in use; stop what uses it or change `listen`", name);
}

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

StatusOr<Endpoint> Endpoint::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  Endpoint endpoint;
  if (colon == std::string_view::npos || colon == 0 ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &endpoint.port) || endpoint.port < 1 ||
      endpoint.port > UINT16_MAX) {
    return Invalid("\"{}\" is not HOST:PORT, such as 127.0.0.1:8099", text);
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  endpoint.host = absl::AsciiStrToLower(std::string(host));
  return endpoint;
}

std::string Endpoint::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

bool Endpoint::IsLoopback() const {
  const std::optional<ip::address> address = ParseAddress(host);
  return address ? address->is_loopback() : host == "localhost";
}

Endpoint Endpoint::ForDialing() const {
  const std::optional<ip::address> address = ParseAddress(host);
  return host == "localhost" || (address && address->is_unspecified()) ? Endpoint{"127.0.0.1", port} : *this;
}

StatusOr<Network> Network::Parse(const std::string& text) {
  const size_t slash = text.find('/');
  const std::optional<ip::address> address = ParseAddress(text.substr(0, slash));
  const size_t implied_bits = address && address->is_v4() ? kMappedIpv4Bits : 0;
  size_t bits = kAddressBits - implied_bits;
  if (!address || (slash != std::string::npos && !absl::SimpleAtoi(text.substr(slash + 1), &bits)) ||
      bits > kAddressBits - implied_bits) {
    return Invalid("\"{}\" is not an address or a network, such as 10.0.0.0/8", text);
  }
  Network network;
  network.prefix_ = MappedBytes(*address);
  network.bits_ = bits + implied_bits;
  return network;
}

bool Network::Contains(const std::string& address) const {
  const std::optional<ip::address> parsed = ParseAddress(address);
  if (!parsed) return false;
  const std::string bytes = MappedBytes(*parsed);
  for (size_t bit = 0; bit < bits_; ++bit) {
    if (((bytes[bit / 8] ^ prefix_[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

StatusOr<Listener> Listener::Bind(const Endpoint& endpoint) {
  Listener listener;
  listener.name_ = endpoint.ToString();
  try {
    boost::asio::io_context context;
    const std::string host = endpoint.host == "localhost" ? endpoint.ForDialing().host : endpoint.host;
    const ip::tcp::endpoint address = *ip::tcp::resolver(context).resolve(host, std::to_string(endpoint.port)).begin();
    ip::tcp::acceptor acceptor(context, address.protocol());
    acceptor.set_option(ip::tcp::acceptor::reuse_address(true));
    acceptor.set_option(ip::tcp::no_delay(true));  // Accepted sockets inherit it.
    acceptor.non_blocking(true);
    acceptor.bind(address);
    listener.socket_ = Descriptor(acceptor.release());
  } catch (const boost::system::system_error& error) {
    if (error.code().category() == boost::system::system_category()) {
      return ListenError(error.code().value(), listener.name_);
    }
    return Refused("cannot listen on {}: {}", listener.name_, error.code().message());
  }
  return listener;
}

Status Listener::Listen() const { return ::listen(socket_.get(), SOMAXCONN) == 0 ? Ok() : ListenError(errno, name_); }

Descriptor Listener::Accept() const {
  return Descriptor(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

ConnectionRef::ConnectionRef(const Descriptor& connection) : number_(connection.get()), identity_(IdentityOf(number_)) {
  ip::tcp::endpoint peer;
  auto size = static_cast<socklen_t>(peer.capacity());
  if (::getpeername(number_, peer.data(), &size) != 0) return;
  const ip::address address = peer.address();
  const bool mapped = address.is_v6() && address.to_v6().is_v4_mapped();
  peer_ = {mapped ? ip::make_address_v4(ip::v4_mapped, address.to_v6()).to_string() : address.to_string(), peer.port()};
}

uint64_t ConnectionRef::IdentityOf(int number) {
  struct stat facts = {};
  return ::fstat(number, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

void ConnectionRef::HangUp() const {
  // A copy cannot become another connection between the check and its use.
  const Descriptor copy(::fcntl(number_, F_DUPFD_CLOEXEC, 0));
  if (IdentityOf(copy.get()) == identity_) ::shutdown(copy.get(), SHUT_RDWR);
}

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

SocketChannel SocketChannel::FromStandardInput() { return SocketChannel(Descriptor(::dup(STDIN_FILENO))); }

bool SocketChannel::Send(const Descriptor& connection) const {
  SocketMessage message;
  cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  control->cmsg_len = CMSG_LEN(sizeof(int));
  const int number = connection.get();
  std::memcpy(CMSG_DATA(control), &number, sizeof number);
  return ::sendmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

Descriptor SocketChannel::Receive() const {
  while (true) {
    SocketMessage message;
    if (::recvmsg(socket_.get(), &message.header, MSG_CMSG_CLOEXEC) != 1) return {};
    // The descriptor is missing when this process has too many open; that client retries.
    if (const cmsghdr* control = CMSG_FIRSTHDR(&message.header)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(control), sizeof number);
      return Descriptor(number);
    }
  }
}

void AllowRebinding(int socket) {
  const int on = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
}

}  // namespace dbe
