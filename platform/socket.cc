#include "platform/socket.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <optional>

#include "platform/native.h"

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
  if (number != boost::asio::error::address_in_use) return SystemError(number, "listen on", name);
  return Refused("cannot listen on {}: the port is in use; stop what uses it or change `listen`", name);
}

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
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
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
  boost::asio::io_context context;
  boost::system::error_code error;
  const std::string host = endpoint.host == "localhost" ? endpoint.ForDialing().host : endpoint.host;
  const auto found = ip::tcp::resolver(context).resolve(host, std::to_string(endpoint.port), error);
  if (error) return Refused("cannot listen on {}: {}", listener.name_, error.message());
  const ip::tcp::endpoint address = *found.begin();
  listener.socket_ = native::OpenListeningSocket(address.protocol().family());
  const int on = 1;
  // Accepted sockets inherit it.
  if (!listener.socket_.valid() ||
      ::setsockopt(listener.socket(), IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<const char*>(&on), sizeof on) != 0 ||
      ::bind(listener.socket(), address.data(), static_cast<socklen_t>(address.size())) != 0) {
    return ListenError(native::LastSocketError(), listener.name_);
  }
  return listener;
}

Status Listener::Listen() const {
  return ::listen(socket_.get(), SOMAXCONN) == 0 ? Ok() : ListenError(native::LastSocketError(), name_);
}

Endpoint PeerOf(const Descriptor& socket) {
  ip::tcp::endpoint peer;
  auto size = static_cast<socklen_t>(peer.capacity());
  if (::getpeername(socket.get(), peer.data(), &size) != 0) return {};
  const ip::address address = peer.address();
  const bool mapped = address.is_v6() && address.to_v6().is_v4_mapped();
  return {mapped ? ip::make_address_v4(ip::v4_mapped, address.to_v6()).to_string() : address.to_string(), peer.port()};
}

}  // namespace dbe
