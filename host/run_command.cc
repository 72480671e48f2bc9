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
#include "transfer/transfer_service.h"

namespace dbe {
namespace {

using HostSources = std::map<std::string, std::shared_ptr<HostSource>>;

class HostControlService final : public pb::HostControl::Service {
 public:
  HostControlService(const Gate& gate, const HostConfig& config, const HostSources& sources)
      : gate_(gate), config_(config), sources_(sources) {}

  grpc::Status DescribeAuditFile(grpc::ServerContext* context, const pb::AuditFileRequest* request,
                                 pb::AuditFileInfo* response) override {
    return ToGrpc(gate_.Serve(*context, request->source(), [&](const Offering& offering) -> Status {
      if (offering.filtered)
        return Refused("a source with `select` cannot be mirrored, since its files hold more than it offers");
      const StatusOr<FrameFileReader> file =
          TrailFolder(config_.sources.at(offering.name).folder).OpenAuditFile(request->afn());
      if (absl::IsNotFound(file.status())) return OutOfRange("the host does not have audit file {}", request->afn());
      DBE_TRY(file.status());
      *response->mutable_header() = file->header();
      response->set_size(file->file().Size().value_or(0));
      return Ok();
    }));
  }

  grpc::Status CloseAuditFile(grpc::ServerContext* context, const pb::SourceRequest* request,
                              pb::ClosedAuditFile* response) override {
    const Caller caller = gate_.Identify(*context);
    if (!caller.owner)
      return ToGrpc(caller.Refuse(absl::PermissionDeniedError("only the owner token can close an audit file")));
    const StatusOr<Pass> pass = gate_.Open(caller, request->source());
    if (!pass.ok()) return ToGrpc(pass.status());
    if (!sources_.contains(pass->offering->name)) return {grpc::FAILED_PRECONDITION, "a mirror has no database"};
    const StatusOr<uint32_t> afn =
        sources_.at(pass->offering->name)->loop().CloseFile([&] { return context->IsCancelled(); });
    response->set_afn(afn.value_or(0));
    return ToGrpc(caller.Outcome(*pass->offering, afn.status()));
  }

 private:
  const Gate& gate_;
  const HostConfig& config_;
  const HostSources& sources_;
};

// One source that is not prepared does not keep the others from being served.
Status CheckSomeIsPrepared(const HostConfig& host) {
  for (const auto& [name, source] : host.sources) {
    if (source.is_mirror || !absl::IsNotFound(TrailFolder(source.folder).Earliest().status())) return Ok();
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
    DBE_ASSIGN(engines[name], source.is_mirror ? nullptr : MakeEngine(config, source));
  }
  DBE_TRY(CheckTls(config.host->listen));
  DBE_TRY(listener.Listen());
  DBE_TRY(StartLogFile(config.log_directory(), "host"));

  HostSources sources;
  Offerings offerings;
  std::map<std::string, Housekeeper> housekeepers;
  for (const auto& [name, source] : config.host->sources) {
    const Engine* engine = engines[name].get();
    SourcePtr trail = std::make_shared<TrailSource>(source);
    if (!source.is_mirror) trail = sources[name] = std::make_shared<HostSource>(source, std::move(engines[name]));
    housekeepers.try_emplace(name, config, source, engine);
    offerings[name] =
        std::make_shared<Offering>(Offering{name, "", FilteredSource::Wrap(trail, source.filter), source.access,
                                            source.checkpoint, !source.filter->changes_nothing(), /*is_hosted=*/true});
  }
  Gate gate(owner_token, config.host->listen.limits);
  gate.Offer(std::move(offerings));
  HostControlService control(gate, *config.host, sources);
  const std::unique_ptr<grpc::Service> transfer = MakeTransferService(gate, *config.host);
  DBE_ASSIGN(const std::unique_ptr<Server> server,
             Server::Start(config.host->listen, gate, {&control, transfer.get()}));
  LogInfo("listening on {} with {}", config.host->listen.endpoint.ToString(), Count(housekeepers.size(), "source"));

  Reporter reporter(run, "host");
  Patrol(
      stop, listener.socket(), [&] { server->Adopt(listener.Accept()); },
      [&] {
        pb::ProcessReport report = server->Tend();
        for (const auto& [name, source] : sources)
          AddFault(name, source->loop().fault(config.host->stuck_after), report);
        for (const auto& [name, housekeeper] : housekeepers) AddFault(name, housekeeper.fault(), report);
        server->SetHealthy(IsHealthy(report));
        if (config.host->stuck_after != absl::InfiniteDuration())
          report.set_due_by(absl::ToUnixSeconds(absl::Now() + config.host->stuck_after));
        reporter.Update(std::move(report));
      });
  LogInfo("stopping");
  return Ok();
}

}  // namespace dbe
