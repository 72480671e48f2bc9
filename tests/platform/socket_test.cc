#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <thread>

#include "platform/connection.h"
#include "platform/waker.h"
#include "tests/platform/support.h"

namespace dbe {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

class Sockets : public InFolder {
 protected:
  // From 127.0.0.2, which tells it from a relay.
  Descriptor Connect() {
    client_.open(tcp::v4());
    client_.bind({asio::ip::make_address("127.0.0.2"), 0});
    EXPECT_EQ(listener_.Listen(), Ok());
    EXPECT_FALSE(listener_.Accept().valid());
    client_.connect({asio::ip::address_v4::loopback(), port_});
    EXPECT_TRUE(Waker().Wait(absl::Seconds(60), listener_.socket()));
    return listener_.Accept();
  }

  // As a library would take it.
  tcp::socket Serve(Connection& connection) {
    tcp::acceptor own(context_, {asio::ip::address_v4::loopback(), 0});
    tcp::socket served(context_);
    connection.PassTo({[&](int socket) { served.assign(tcp::v4(), socket); }, own.local_endpoint().port()});
    if (kConnectionsAreRelayed) own.accept(served);
    return served;
  }

  Endpoint ClientAddress() const { return {"127.0.0.2", client_.local_endpoint().port()}; }

  asio::io_context context_;
  const uint16_t port_ = tcp::acceptor(context_, {asio::ip::address_v4::loopback(), 0}).local_endpoint().port();
  const Listener listener_ = Listener::Bind({"127.0.0.1", port_}).value();
  tcp::socket client_{context_};
};

TEST_F(Sockets, APortIsNotShared) {
  ASSERT_OK(listener_.Listen());
  EXPECT_NE(Message(Listener::Bind({"127.0.0.1", port_}).status()).find("the port is in use"), std::string::npos);
}

TEST_F(Sockets, AWakeEndsAWaitEvenIfItCameFirst) {
  ASSERT_OK(listener_.Listen());
  const Waker waker;
  waker.Wake();
  EXPECT_FALSE(waker.Wait(absl::InfiniteDuration(), listener_.socket()));
  const std::jthread other([&] { waker.Wake(); });
  EXPECT_FALSE(waker.Wait(absl::InfiniteDuration()));
}

TEST_F(Sockets, AChildIsHandedAConnectionAndLeavesWithTheChannel) {
  std::optional ends = SocketChannel::Create().value();
  Process child = StartChild({"connections"}, &ends->second);
  ASSERT_TRUE(ends->first.Send(Connect(), child.id()));
  ends.reset();
  EXPECT_EQ(Finish(child), 0);
  EXPECT_EQ(Text("peer"), ClientAddress().ToString());
}

TEST_F(Sockets, AServerKnowsItsClientWhoGetsAllThatWasSentBeforeTheClose) {
  const std::shared_ptr<Connection> connection = Connection::Of(Connect());
  tcp::socket served = Serve(*connection);
  std::string request = "hello";
  asio::write(client_, asio::buffer(request));
  asio::read(served, asio::buffer(request));
  const tcp::endpoint seen = served.remote_endpoint();
  EXPECT_EQ(Connection::PeerBehind({seen.address().to_string(), seen.port()}), ClientAddress());
  EXPECT_EQ(Connection::PeerBehind({"127.0.0.1", 1}).has_value(), !kConnectionsAreRelayed);

  std::string answer;
  for (int i = 0; i < 1'000'000; ++i) answer += std::to_string(i);
  const std::jthread server([&] {
    asio::write(served, asio::buffer(answer));
    served.close();
  });
  std::string got;
  boost::system::error_code end;
  asio::read(client_, asio::dynamic_buffer(got), end);
  EXPECT_TRUE(got == answer) << got.size();
  EXPECT_TRUE(Eventually([&] { return !connection->IsOpen(); }));
}

TEST_F(Sockets, HangingUpEndsBothSides) {
  const std::shared_ptr<Connection> connection = Connection::Of(Connect());
  tcp::socket served = Serve(*connection);
  EXPECT_TRUE(connection->IsOpen());
  connection->HangUp();
  for (tcp::socket* side : {&client_, &served}) {
    char byte = 0;
    boost::system::error_code end;
    EXPECT_EQ(asio::read(*side, asio::buffer(&byte, 1), end), 0U);
  }
}

}  // namespace
}  // namespace dbe
