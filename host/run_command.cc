// dbserver run.
#include <absl/time/clock.h>

#include "config/run_folder.h"
#include "dbenterprise/v1/control.grpc.pb.h"
#include "host/commands.h"
#include "host/host_source.h"
#include "host/housekeeper.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/filtered_source.h"
#include "rpc/grpc_status.h"
#include "rpc/server.h"
#include "rpc/tls.h"

namespace dbe {
namespace {

using HostSources = std::map<std::string, std::shared_ptr<HostSource>>;

class HostControlService final : public pb::HostControl::Service {
 public:
  HostControlService(const Gate& gate, const HostSources& sources) : gate_(gate), sources_(sources) {}

  grpc::Status CloseAuditFile(grpc::ServerContext* context, const pb::SourceRequest* request,
                              pb::ClosedAuditFile* response) override {
    const Caller caller = gate_.Identify(*context);
    if (!caller.owner)
      return ToGrpc(caller.Refuse(absl::PermissionDeniedError("only the owner token can close an audit file")));
    const StatusOr<Pass> pass = gate_.Open(caller, request->source());
    if (!pass.ok()) return ToGrpc(pass.status());
    const StatusOr<uint32_t> afn =
        sources_.at(pass->offering->name)->loop().CloseFile([&] { return context->IsCancelled(); });
    response->set_afn(afn.value_or(0));
    return ToGrpc(caller.Outcome(*pass->offering, afn.status()));
  }

 private:
  const Gate& gate_;
  const HostSources& sources_;
};

// One source that is not prepared does not keep the others from being served.
Status CheckSomeIsPrepared(const HostConfig& host) {
  for (const auto& [name, source] : host.sources) {
    if (!absl::IsNotFound(TrailFolder(source.folder).Earliest().status())) return Ok();
  }
  return Within(host.sources.begin()->first, NotPrepared(host.sources.begin()->first));
}

}  // namespace

Status RunHost(const Config& config) {
  if (!config.host) return config.FindHostSource("").status();
  const std::stop_token stop = StopOnSignals().get_token();
  BecomeServer();
  const RunFolder run(config);
  DBE_ASSIGN(const File lock, run.Claim("host", "dbserver"));
  DBE_ASSIGN(const Listener listener, Listener::Bind(config.host->listen.endpoint));
  DBE_TRY(CheckSomeIsPrepared(*config.host));
  DBE_ASSIGN(const Secret owner_token, run.OwnerToken());
  std::map<std::string, std::unique_ptr<Engine>> engines;
  for (const auto& [name, source] : config.host->sources) {
    DBE_TRY(source.access.key.RevealKey().status());
    DBE_ASSIGN(engines[name], MakeEngine(config, source));
  }
  DBE_TRY(CheckTls(config.host->listen));
  DBE_TRY(listener.Listen());
  DBE_TRY(StartLogFile(config.log_directory(), "host"));

  HostSources sources;
  Offerings offerings;
  std::map<std::string, Housekeeper> housekeepers;
  for (const auto& [name, source] : config.host->sources) {
    sources[name] = std::make_shared<HostSource>(source, std::move(engines[name]));
    housekeepers.try_emplace(name, config, source, sources[name]->loop().engine());
    offerings[name] =
        std::make_shared<Offering>(Offering{name, "", FilteredSource::Wrap(sources[name], source.filter), source.access,
                                            source.checkpoint, !source.filter->changes_nothing()});
  }
  Gate gate(owner_token, config.host->listen.limits);
  gate.Offer(std::move(offerings));
  HostControlService control(gate, sources);
  DBE_ASSIGN(const std::unique_ptr<Server> server, Server::Start(config.host->listen, gate, {&control}));
  LogInfo("listening on {} with {}", config.host->listen.endpoint.ToString(), Count(sources.size(), "source"));

  Reporter reporter(run, "host");
  Patrol(
      stop, listener.socket(), [&] { server->Adopt(listener.Accept()); },
      [&] {
        pb::ProcessReport report = server->Tend();
        for (const auto& [name, source] : sources) {
          AddFault(name, source->loop().fault(), report);
          AddFault(name, housekeepers.at(name).fault(), report);
        }
        server->SetHealthy(IsHealthy(report));
        reporter.Update(std::move(report));
      });
  LogInfo("stopping");
  return Ok();
}

}  // namespace dbe
