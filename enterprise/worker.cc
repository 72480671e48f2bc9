// A serving process: it takes connections from the director and follows the configuration that the director accepts.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <mutex>

#include "config/run_folder.h"
#include "dbenterprise/v1/control.grpc.pb.h"
#include "enterprise/commands.h"
#include "enterprise/source_stacks.h"
#include "platform/connection.h"
#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"
#include "platform/waker.h"
#include "rpc/grpc_status.h"
#include "rpc/server.h"

namespace dbe {
namespace {

// With many clients, reporting them all ten times a second would be most of an idle worker's work.
constexpr int kClientsReportedPerTick = 100;
constexpr int kTicksBetweenHealthChecks = 10;

class NotificationService final : public pb::Notification::Service {
 public:
  NotificationService(const Gate& gate, const Config& config) : gate_(gate), run_(config) { Configure(config); }

  void Configure(const Config& config) {
    const std::lock_guard lock(mutex_);
    sources_ = config.sources;
  }

  grpc::Status Notify(grpc::ServerContext* context, const pb::Notice* notice, pb::NotifyResponse*) override {
    return ToGrpc(Take(gate_.Identify(*context), *notice));
  }

 private:
  Status Take(const Caller& caller, const pb::Notice& notice) {
    // It becomes an argument of on_notify.
    const std::string& host = notice.host();
    const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; };
    if (host.empty() || host.starts_with('-') || !std::ranges::all_of(host, plain))
      return Invalid("a notice needs a plain host name");
    const std::lock_guard lock(mutex_);
    bool taken = false;
    for (const auto& [name, source] : sources_) {
      if (source.is_local() || source.upstream.source != Lower(notice.source()) ||
          !(caller.owner || caller.Presents(source.upstream.key)))
        continue;
      taken = true;
      if (source.cache && source.cache->start == CacheConfig::Start::kNotify)
        DBE_TRY(ReplaceFile(run_.PendingNotice(name, "cache"), notice.SerializeAsString()));
      if (!source.on_notify.empty())
        DBE_TRY(ReplaceFile(run_.PendingNotice(name, "on_notify"), notice.SerializeAsString()));
    }
    if (taken) return Ok();
    return caller.Refuse(absl::UnauthenticatedError(
        "a notice must name an upstream source of the director, and present its `upstream_key`"));
  }

  const Gate& gate_;
  const RunFolder run_;
  std::mutex mutex_;
  std::map<std::string, SourceConfig> sources_;  // Guarded by mutex_.
};

}  // namespace

Status RunWorker(const Config& config, const std::string& role) {
  const std::stop_source stop = StopOnSignals();
  BecomeServer();
  const RunFolder run(config);
  DBE_ASSIGN(const File lock, run.Claim(role, role));
  DBE_TRY(StartLogFile(config.log_directory(), role));
  DBE_ASSIGN(const Secret owner_token, run.OwnerToken());
  Gate gate(owner_token, config.director.listen.limits);
  SourceStacks stacks;
  DBE_TRY(stacks.Configure(config));
  gate.Offer(stacks.offerings());
  NotificationService notification(gate, config);
  DBE_ASSIGN(const std::unique_ptr<Server> server, Server::Start(config.director.listen, gate, {&notification}));

  std::string accepted = config.text;
  Pace pace = Pace::kRun;
  Fault fault("configuration");
  const auto reconfigure = [&]() -> Status {
    DBE_ASSIGN(const Config changed, ParseConfig(accepted, config.file));
    DBE_TRY(stacks.Configure(changed));
    gate.Offer(stacks.offerings());
    notification.Configure(changed);
    return Ok();
  };
  const auto follow_orders = [&] {
    const std::string text = ReadFile(run.AcceptedConfig()).value_or(accepted);
    const bool changed = text != accepted;
    if (changed) {
      accepted = text;
      fault.Set(reconfigure());
    }
    if (const Pace ordered = run.pace(); std::exchange(pace, ordered) != ordered || changed) server->SetPace(pace);
  };

  DBE_ASSIGN(const SocketChannel director, SocketChannel::FromStandardInput());
  Reporter reporter(run, role);
  server->SetHealthy(run.AllAreHealthy());
  uint64_t ticks = 0;
  int ticks_to_report = 0;
  const auto take_connection = [&] {
    Descriptor connection = director.Receive();
    if (!connection.valid()) stop.request_stop();
    follow_orders();
    server->Adopt(std::move(connection));
  };
  Patrol(stop.get_token(), director.socket(), take_connection, [&] {
    follow_orders();
    if (ticks++ % kTicksBetweenHealthChecks == 0) server->SetHealthy(run.AllAreHealthy());
    if (ticks_to_report-- > 0) return;
    pb::ProcessReport report = server->Tend();
    ticks_to_report = report.clients_size() / kClientsReportedPerTick;
    report.set_paused(pace != Pace::kRun);
    reporter.Update(std::move(report));
  });
  return Ok();
}

}  // namespace dbe
