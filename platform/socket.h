#pragma once

#include <string>
#include <string_view>

#include "platform/descriptor.h"

namespace dbe {

struct Endpoint {
  std::string host;  // A name or an address, without brackets.
  int port = 0;

  static StatusOr<Endpoint> Parse(std::string_view text);
  std::string ToString() const;
  bool IsLoopback() const;
  // Where a program on this machine reaches a server that listens here.
  Endpoint ForDialing() const;
  bool operator==(const Endpoint&) const = default;
};

// A range of addresses, such as 10.0.0.0/8, or a single one.
class Network {
 public:
  static StatusOr<Network> Parse(const std::string& text);
  bool Contains(const std::string& address) const;

 private:
  std::string prefix_;  // The 16 bytes of an IPv6 address; IPv4 is mapped into it.
  size_t bits_ = 0;
};

// With IPv4 unmapped; empty if the peer has gone.
Endpoint PeerOf(const Descriptor& socket);

// For a library's listening socket: its port can be taken again at once after a restart, but is never shared.
void AllowRebinding(int socket);

class Listener {
 public:
  // Claims the port. Connections are refused until Listen.
  static StatusOr<Listener> Bind(const Endpoint& endpoint);
  Status Listen() const;
  // Does not block. The result is not valid when no connection waits.
  Descriptor Accept() const;
  int socket() const { return socket_.get(); }

 private:
  Descriptor socket_;
  std::string name_;
};

}  // namespace dbe
