// One thread copies the bytes of all connections to and from the server's own port.
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <map>
#include <mutex>
#include <thread>

#include "platform/connection.h"

namespace dbe {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Failure = boost::system::error_code;

// A buffer grows while reads fill it, so idle connections cost little.
constexpr size_t kFirstBufferBytes = 4 << 10;
constexpr size_t kLargestBufferBytes = 256 << 10;

struct Relay {
  static Relay& Get() {
    static auto* const relay = [] {
      auto* made = new Relay;
      std::thread([made] {
        const auto busy = asio::make_work_guard(made->context);
        made->context.run();
      }).detach();
      return made;
    }();
    return *relay;
  }

  asio::io_context context{1};
  std::mutex mutex;
  std::map<int, Endpoint> peers;  // By the port that the server sees. Guarded by mutex.
};

// Only the relay's thread touches the sockets.
class RelayedConnection final : public Connection, public std::enable_shared_from_this<RelayedConnection> {
 public:
  explicit RelayedConnection(Descriptor socket) : Connection(socket), accepted_(std::move(socket)) {}

  void PassTo(const Entrance& entrance) override {
    asio::post(relay_.context, [self = shared_from_this(), port = entrance.loopback_port] { self->Connect(port); });
  }
  bool IsOpen() const override { return open_; }
  void HangUp() override {
    asio::post(relay_.context, [self = shared_from_this()] { self->Close(); });
  }

 private:
  void Connect(int port) {
    Failure failure;
    if (open_) outer_.assign(peer().host.contains(':') ? tcp::v6() : tcp::v4(), accepted_.get(), failure);
    if (!outer_.is_open()) return Close();
    accepted_.Release();
    inner_.async_connect({asio::ip::address_v4::loopback(), static_cast<uint16_t>(port)},
                         [self = shared_from_this()](Failure failure) { failure ? self->Close() : self->Begin(); });
  }

  void Begin() {
    Failure failure;
    inner_.set_option(tcp::no_delay(true), failure);
    port_ = inner_.local_endpoint(failure).port();
    if (failure) return Close();
    {
      const std::lock_guard lock(relay_.mutex);
      relay_.peers[port_] = peer();
    }
    Pump(outer_, inner_, requests_);
    Pump(inner_, outer_, answers_);
  }

  void Pump(tcp::socket& from, tcp::socket& to, std::string& buffer) {
    from.async_read_some(asio::buffer(buffer), [&, self = shared_from_this()](Failure failure, size_t size) {
      if (failure) return Close();
      asio::async_write(to, asio::buffer(buffer, size), [&, self](Failure failure, size_t size) {
        // What a closed server has sent must still reach its client.
        if (failure) return &to == &inner_ ? void() : Close();
        if (size == buffer.size()) buffer.resize(std::min(4 * size, kLargestBufferBytes));
        Pump(from, to, buffer);
      });
    });
  }

  void Close() {
    if (!open_.exchange(false)) return;
    {
      const std::lock_guard lock(relay_.mutex);
      relay_.peers.erase(port_);
    }
    Failure ignored;
    for (tcp::socket* socket : {&outer_, &inner_}) {
      socket->shutdown(tcp::socket::shutdown_send, ignored);
      socket->close(ignored);
    }
    accepted_ = Descriptor();
  }

  Relay& relay_ = Relay::Get();
  Descriptor accepted_;
  tcp::socket outer_{relay_.context};
  tcp::socket inner_{relay_.context};
  std::string requests_ = std::string(kFirstBufferBytes, '\0');
  std::string answers_ = std::string(kFirstBufferBytes, '\0');
  int port_ = 0;
  std::atomic<bool> open_ = true;
};

}  // namespace

const bool kConnectionsAreRelayed = true;

std::shared_ptr<Connection> Connection::Of(Descriptor socket) {
  return std::make_shared<RelayedConnection>(std::move(socket));
}

std::optional<Endpoint> Connection::PeerBehind(const Endpoint& seen) {
  Relay& relay = Relay::Get();
  const std::lock_guard lock(relay.mutex);
  const auto found = relay.peers.find(seen.port);
  return seen.host == "127.0.0.1" && found != relay.peers.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace dbe
