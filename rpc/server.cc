#include "rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <openssl/ssl.h>

#include "rpc/follow_streams.h"
#include "rpc/grpc_status.h"

namespace dbe {
namespace {

constexpr absl::Duration kQuietPointPatience = absl::Seconds(10);
constexpr int kMaxRequestBytes = 1 << 20;

StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const ListenConfig& listen) {
  if (!listen.tls) return grpc::InsecureServerCredentials();
  DBE_TRY(CheckTls(listen));
  grpc::SslServerCredentialsOptions options;
  auto& pair = options.pem_key_cert_pairs.emplace_back();
  DBE_ASSIGN(pair.private_key, ReadFile(listen.tls->key));
  DBE_ASSIGN(pair.cert_chain, ReadFile(listen.tls->certificate));
  return grpc::SslServerCredentials(options);
}

}  // namespace

Status CheckTls(const ListenConfig& listen) {
  if (!listen.tls) return Ok();
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial(SSL_CTX_new(TLS_server_method()), &SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(trial.get(), listen.tls->certificate.c_str()) != 1) {
    return Invalid("tls: cannot read a PEM certificate from {}", listen.tls->certificate.string());
  }
  if (SSL_CTX_use_PrivateKey_file(trial.get(), listen.tls->key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(trial.get()) != 1) {
    return Invalid("tls: {} is not the certificate's key in PEM form, without a passphrase", listen.tls->key.string());
  }
  return Ok();
}

struct Server::Parts {
  explicit Parts(const Gate& gate) : service(gate) {}

  ReplicationService service;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<FollowStreams> streams;
};

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

StatusOr<std::unique_ptr<Server>> Server::Start(const ListenConfig& listen, const Gate& gate,
                                                const std::vector<grpc::Service*>& other_services) {
  SilenceGrpcLog();
  DBE_ASSIGN(auto credentials, Credentials(listen));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto parts = std::make_unique<Parts>(gate);
  grpc::ServerBuilder builder;
  builder.RegisterService(&parts->service);
  for (grpc::Service* service : other_services) builder.RegisterService(service);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // Clients ping to notice a frozen server.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  parts->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, std::move(credentials));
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

void Server::Adopt(Descriptor connection) {
  if (!connection.valid()) return;
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
  parameters.fd = connection.Release();
  parts_->acceptor->HandleNewConnection(&parameters);
}

void Server::SetPace(Pace pace) { parts_->streams->SetPace(pace); }

pb::ProcessReport Server::Report() const {
  pb::ProcessReport report;
  parts_->streams->Report(report);
  return report;
}

}  // namespace dbe
