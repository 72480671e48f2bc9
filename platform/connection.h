// Brings an accepted connection to a library's server, in this process or a child.
//
// On Linux the library adopts the socket. On Windows gRPC cannot, so it listens on a loopback port of its own choosing
// and the bytes, TLS included, are relayed there.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "platform/socket.h"

namespace dbe {

extern const bool kConnectionsAreRelayed;

// The one that suits the system is used.
struct Entrance {
  std::function<void(int socket)> adopt;
  int loopback_port = 0;
};

// Once passed on, it belongs to the server, which may close it at any time. Thread-safe.
class Connection {
 public:
  static std::shared_ptr<Connection> Of(Descriptor socket);
  // Who is at the other end, given the peer that the server sees. Empty if it came in by another way.
  static std::optional<Endpoint> PeerBehind(const Endpoint& seen);
  virtual ~Connection() = default;

  virtual void PassTo(const Entrance& entrance) = 0;
  virtual bool IsOpen() const = 0;
  // Ends it as if the peer had.
  virtual void HangUp() = 0;
  // With IPv4 unmapped; empty if the peer had gone already.
  const Endpoint& peer() const { return peer_; }

 protected:
  explicit Connection(const Descriptor& socket) : peer_(PeerOf(socket)) {}

 private:
  const Endpoint peer_;
};

// Passes accepted connections from a parent to a child process.
class SocketChannel {
 public:
  // The parent's end, and the descriptor to give the child as its standard input.
  static StatusOr<std::pair<SocketChannel, Descriptor>> Create();
  static StatusOr<SocketChannel> FromStandardInput();

  // Does not block: false if the child is gone or far behind.
  bool Send(const Descriptor& connection, int child_id) const;
  // For when socket() can be read. The result is not valid once the parent is gone.
  Descriptor Receive() const;
  int socket() const { return end_.get(); }

 private:
  explicit SocketChannel(Descriptor end) : end_(std::move(end)) {}

  Descriptor end_;
};

}  // namespace dbe
