#include "director/director.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <list>
#include <thread>

#include "cache/offload.h"
#include "director/children.h"
#include "director/config_keeper.h"
#include "director/console/console.h"
#include "enterprise/mender.h"
#include "platform/system.h"
#include "platform/text.h"
#include "platform/waker.h"

namespace dbe {
namespace {

constexpr int kKilledStatus = 137;
constexpr absl::Duration kWaitStep = absl::Milliseconds(5);

// The processes that depend on one part of the configuration, and are replaced when it changes.
struct Crew {
  std::string settings;
  std::optional<Child> steady;
  std::list<NoticeJob> jobs;
  std::optional<Child> mender;  // For caches that have no steady cacher to do that.

  std::vector<Child*> children() {
    std::vector<Child*> all;
    if (steady) all.push_back(&*steady);
    if (mender) all.push_back(&*mender);
    for (NoticeJob& job : jobs) {
      if (job.child() != nullptr) all.push_back(job.child());
    }
    return all;
  }
};

void StopAll(const std::vector<Child*>& children) {
  while (std::ranges::count_if(children, [](Child* child) { return !child->Stop(); }) > 0) absl::SleepFor(kWaitStep);
}

std::map<std::string, Crew> CrewsFor(const Config& config) {
  std::map<std::string, Crew> crews;
  if (config.host)
    crews["host"] = {
        config.host->settings, Child("host", ChildCommand(config, "dbserver", {"run"}), config.directory()), {}};
  for (const auto& [name, source] : config.sources) {
    if (source.is_local()) continue;
    const std::string role = RunFolder::CacheRole(name);
    Crew& crew = crews[role];
    crew.settings = source.settings;
    for (const SourceConfig* local : config.CachedLocalsOf(name)) crew.settings += local->name + local->settings;
    const CacheConfig::Start start = source.cache ? source.cache->start : CacheConfig::Start::kManual;
    if (start == CacheConfig::Start::kDirector)
      crew.steady.emplace(role, ChildCommand(config, "dbenterprise", {"cacher", name}), config.directory());
    if (source.cache && !crew.steady)
      crew.mender.emplace("mending of " + name, ChildCommand(config, "dbenterprise", {"mender", name}),
                          config.directory());
    if (start == CacheConfig::Start::kNotify) crew.jobs.emplace_back(config, source, NoticeJob::Kind::kCache);
    if (!source.on_notify.empty()) crew.jobs.emplace_back(config, source, NoticeJob::Kind::kOnNotify);
  }
  for (const auto& [name, client] : config.clients) {
    const std::string role = RunFolder::ClientRole(name);
    crews[role] = {client.settings, Child(role, ChildCommand(config, "dbclient", {"keep", name}), config.directory())};
  }
  return crews;
}

// Cachers and workers apply retention when something moves. This is for files that only grow old.
void RetainPeriodically(const ConfigKeeper& keeper, Fault& fault, const std::stop_token& stop) {
  std::map<std::string, std::pair<absl::Time, Status>> last;
  while (SleepUnlessStopped(stop, absl::Seconds(1))) {
    const std::shared_ptr<const Config> config = keeper.current();
    Status first;
    for (const auto& [name, source] : config->sources) {
      if (!source.cache || stop.stop_requested()) continue;
      if (absl::Now() - last[name].first >= RetentionInterval(source.cache->retention))
        last[name] = {absl::Now(), RetainAndOffload(TrailFolder(source.cache->folder), source.cache->retention, stop)};
      first.Update(Within(name, last[name].second));
    }
    fault.Set(first);
  }
}

class Director {
 public:
  Director(const Config& config, std::stop_source stop)
      : stop_(std::move(stop)),
        run_(config),
        keeper_(config),
        reporter_(run_, "director"),
        workers_(config),
        crews_(CrewsFor(config)) {}

  Status Run(const Listener& listener, const std::function<void()>& ready) {
    const std::shared_ptr<const Config> config = keeper_.current();
    DBE_TRY(Remove(run_.QuitOrder()));
    DBE_TRY(keeper_.Start());
    reporter_.Update({});
    if (config->host) DBE_TRY(AwaitHost());
    DBE_TRY(listener.Listen());
    std::unique_ptr<Console> console;
    if (config->director.console) {
      DBE_ASSIGN(console, Console::Start(keeper_, ordered_));
    }
    DBE_TRY(StartLogFile(config->log_directory(), "director"));
    LogInfo("listening on {} with {}", config->director.listen.endpoint.ToString(),
            Count(config->sources.size(), "source"));
    ready();
    if (config->host) keeper_.WarnOfUnfitFilters();
    const std::jthread retention(
        [this](const std::stop_token& stop) { RetainPeriodically(keeper_, retention_fault_, stop); });
    Patrol(stop_.get_token(), listener.socket(), [&] { Accept(listener); }, [&] { Tend(); });
    LogInfo("stopping");
    Stop();
    return Ok();
  }

 private:
  Status AwaitHost() {
    Child& host = *crews_["host"].steady;
    bool started = false;
    while (SleepUnlessStopped(stop_.get_token(), kWaitStep)) {
      // Being killed says nothing of whether it can start.
      if (started && !host.Running(/*quietly=*/true) && host.exit_status() == kKilledStatus) started = false;
      if (started && !host.Running(/*quietly=*/true)) {
        return Error(host.exit_status() == 2 ? StatusCode::kInvalidArgument : StatusCode::kFailedPrecondition,
                     "not started, because its host did not");
      }
      if (!started) started = host.KeepRunning(run_);
      if (run_.IsReporting("host")) break;
    }
    return Ok();
  }

  void Accept(const Listener& listener) {
    const Descriptor connection = listener.Accept();
    if (!connection.valid()) return;
    // A client that connects just after an edit expects it to hold.
    Reconfigure();
    workers_.Hand(connection);
  }

  void Reconfigure() {
    if (!keeper_.Reload()) return;
    std::map<std::string, Crew> next = CrewsFor(*keeper_.current());
    std::list<Crew> leaving;
    for (auto& [role, crew] : crews_) {
      if (const auto kept = next.find(role); kept != next.end() && kept->second.settings == crew.settings) {
        kept->second = std::move(crew);
      } else {
        leaving.push_back(std::move(crew));
      }
    }
    crews_ = std::move(next);
    // A new client must not meet a host that still has the old filter.
    for (Crew& crew : leaving) StopAll(crew.children());
  }

  void Tend() {
    if (const StatusOr<std::string> order = ReadFile(run_.QuitOrder()); order.ok()) {
      at_once_ = *order == "now";
      stop_.request_stop();
      return;
    }
    Reconfigure();
    for (auto& [role, crew] : crews_) {
      if (crew.steady) crew.steady->KeepRunning(run_);
      for (NoticeJob& job : crew.jobs) job.Tend();
    }
    ordered_.Tend();
    if (absl::Now() >= next_damage_check_) StartMenders();
    for (Child* worker : workers_.children()) worker->Running();
    pb::ProcessReport report;
    AddFault("", Within("configuration", keeper_.fault()), report);
    AddFault("", retention_fault_.status(), report);
    if (crews_.contains("host") && !run_.IsRunning("host"))
      AddFault("host", Unavailable("it is not running; see its log"), report);
    reporter_.Update(std::move(report));
  }

  void StartMenders() {
    next_damage_check_ = absl::Now() + absl::Milliseconds(500);
    const std::shared_ptr<const Config> config = keeper_.current();
    for (const auto& [name, source] : config->sources) {
      if (source.is_local()) continue;
      std::optional<Child>& mender = crews_[RunFolder::CacheRole(name)].mender;
      if (!mender || mender->Running(/*quietly=*/true) || !HasSuspects(*config, source)) continue;
      // Only a run that failed is a reason to pause.
      if (mender->exit_status() != 0 || !mender->Start().ok()) mender->KeepRunning(run_);
    }
  }

  // The host goes last, since workers may need it to reach a quiet point.
  void Stop() {
    std::vector<Child*> first = workers_.children();
    std::ranges::copy(ordered_.children(), std::back_inserter(first));
    std::vector<Child*> last;
    for (auto& [role, crew] : crews_)
      std::ranges::copy(crew.children(), std::back_inserter(role == "host" ? last : first));
    for (const std::vector<Child*>& group : {first, last}) {
      if (at_once_) std::ranges::for_each(group, &Child::Kill);
      StopAll(group);
    }
  }

  const std::stop_source stop_;
  const RunFolder run_;
  ConfigKeeper keeper_;
  Reporter reporter_;
  WorkerPool workers_;
  std::map<std::string, Crew> crews_;  // By role.
  OrderedCaching ordered_;
  bool at_once_ = false;
  Fault retention_fault_{"retention"};
  absl::Time next_damage_check_;
};

}  // namespace

Status RunDirector(const Config& config, const std::function<void()>& ready) {
  if (config.sources.empty())
    return Invalid("{} has no [source.NAME] to serve; for a host alone, use `dbserver run`", config.file.string());
  std::stop_source stop = StopOnSignals();
  BecomeServer();
  DBE_ASSIGN(const File lock, RunFolder(config).Claim("director", "a director"));
  DBE_ASSIGN(const Listener listener, Listener::Bind(config.director.listen.endpoint));
  return Director(config, std::move(stop)).Run(listener, ready);
}

}  // namespace dbe
