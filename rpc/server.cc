#include "rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>

#include "rpc/follow_streams.h"
#include "rpc/grpc_status.h"
#include "rpc/tls.h"

namespace dbe {
namespace {

constexpr absl::Duration kQuietPointPatience = absl::Seconds(10);
constexpr int kMaxRequestBytes = 1 << 20;
constexpr int kMaxCallThreads = 2000;
constexpr size_t kMaxBufferedRequestBytes = 1 << 30;

// `entrance` is ready once the server has started.
void OpenEntrance(grpc::ServerBuilder& builder, std::shared_ptr<grpc::ServerCredentials> credentials,
                  Entrance& entrance) {
  if (kConnectionsAreRelayed) {
    builder.AddListeningPort("127.0.0.1:0", std::move(credentials), &entrance.loopback_port);
    return;
  }
  using Acceptor = grpc::experimental::ExternalConnectionAcceptor;
  const std::shared_ptr<Acceptor> acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, std::move(credentials));
  entrance.adopt = [acceptor](int socket) {
    Acceptor::NewConnectionParameters parameters;
    parameters.fd = socket;
    acceptor->HandleNewConnection(&parameters);
  };
}

}  // namespace

struct Server::Parts {
  explicit Parts(const Gate& gate) : connections(gate.connections()), service(gate) {}

  Connections& connections;
  bool healthy = true;

  ReplicationService service;
  Entrance entrance;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<FollowStreams> streams;
};

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

StatusOr<std::unique_ptr<Server>> Server::Start(const ListenConfig& listen, const Gate& gate,
                                                const std::vector<grpc::Service*>& other_services) {
  SilenceGrpcLog(/*but_refusals=*/true);
  DBE_ASSIGN(auto credentials, CredentialsFor(listen));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto parts = std::make_unique<Parts>(gate);
  grpc::ServerBuilder builder;
  builder.RegisterService(&parts->service);
  for (grpc::Service* service : other_services) builder.RegisterService(service);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // gRPC would expand a request before it looked at its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // Calls that need no key, such as reflection, take a thread each.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCallThreads).Resize(kMaxBufferedRequestBytes));
  // Clients ping to notice a frozen server.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  if (gate.callers() == Gate::Callers::kConnected) OpenEntrance(builder, std::move(credentials), parts->entrance);
  parts->queue = builder.AddCompletionQueue();
  parts->server = builder.BuildAndStart();
  if (!parts->server) return Refused("the gRPC server did not start; set GRPC_VERBOSITY=error to see why");
  parts->streams = std::make_unique<FollowStreams>(gate, parts->service, *parts->queue);
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::~Server() {
  parts_->streams->SetPace(Pace::kStopAtQuietPoint);
  parts_->streams->WaitUntilAllEnd(kQuietPointPatience);
  // Closing at once could reset a connection whose client has yet to read its last checkpoint.
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
}

void Server::Adopt(Descriptor socket) {
  if (!socket.valid()) return;
  const std::shared_ptr<Connection> connection = Connection::Of(std::move(socket));
  parts_->connections.Add(connection);
  connection->PassTo(parts_->entrance);
}

std::shared_ptr<grpc::Channel> Server::InProcessChannel() { return parts_->server->InProcessChannel({}); }

void Server::SetPace(Pace pace) { parts_->streams->SetPace(pace); }

void Server::SetHealthy(bool healthy) {
  if (std::exchange(parts_->healthy, healthy) != healthy)
    parts_->server->GetHealthCheckService()->SetServingStatus(healthy);
}

pb::ProcessReport Server::Tend() {
  parts_->connections.Sweep();
  pb::ProcessReport report;
  parts_->streams->Report(report);
  return report;
}

}  // namespace dbe
