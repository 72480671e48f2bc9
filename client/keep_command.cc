// The sync of a [client.NAME], as the director runs it. Its target may hold a password, so it is no argument.
#include "client/commands.h"
#include "config/run_folder.h"
#include "platform/log.h"
#include "platform/system.h"

namespace dbe {
namespace {

Status SyncOnce(const Config& config, const std::string& name, const ClientConfig& client) {
  DBE_ASSIGN(RemoteAddress address, WithOwnerAccess(config, {config.director.listen.endpoint.ForDialing()}));
  Remote remote(std::move(address));
  DBE_ASSIGN(const std::string to, client.to.Reveal());
  const FollowFlags follow = {.source = client.source, .name = name};
  const TargetFlags target = {to, client.take_over, client.audit_columns, client.history};
  const SyncFlags flags = {
      .conflicts = client.conflicts, .keep_revisions = client.keep_revisions, .ignored_writers = client.ignore_origin};
  return client.two_way ? SyncTwoWay(remote, remote, follow, target, flags) : Sync(remote, follow, target, flags);
}

}  // namespace

Status KeepSyncing(const Config& config, const std::string& name) {
  if (!config.clients.contains(name)) return Invalid("there is no [client.{}]", name);
  const std::stop_token stop = StopOnSignals().get_token();
  const RunFolder run(config);
  const std::string role = RunFolder::ClientRole(name);
  DBE_ASSIGN(const File lock, run.Claim(role, role));
  DBE_TRY(StartLogFile(config.log_directory(), role));
  Reporter reporter(run, role);
  Fault fault(name);
  do {
    reporter.Update({});
    fault.Set(SyncOnce(config, name, config.clients.at(name)));
    pb::ProcessReport report;
    AddFault("", fault.status(), report);
    reporter.Update(std::move(report));
  } while (SleepUnlessStopped(stop, absl::Seconds(5)));
  return Ok();
}

}  // namespace dbe
