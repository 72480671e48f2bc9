#include "enterprise/overview.h"

#include <absl/time/clock.h>

#include "cache/damage.h"
#include "cli/policy_json.h"
#include "host/engine.h"
#include "platform/deadline.h"

namespace dbe {
namespace {

// One that needs the operator comes before one that may pass by itself.
pb::ProcessReport::Fault WorstFault(const pb::ProcessReport& report, const std::string& source) {
  pb::ProcessReport::Fault worst;
  for (const pb::ProcessReport::Fault& fault : report.faults()) {
    if (fault.source() != source) continue;
    if (!fault.passing()) return fault;
    worst = fault;
  }
  return worst;
}

std::string FaultOf(const pb::ProcessReport& report, const std::string& source) {
  return WorstFault(report, source).message();
}

void AddClients(const pb::ProcessReport& report, SourceStatus& source) {
  for (const pb::ProcessReport::Client& client : report.clients()) {
    if (client.source() == source.name) source.clients.push_back(client);
  }
}

void AddTrail(const Path& folder, SourceStatus& source) {
  StatusOr<TrailView> trail = TrailView::Read(TrailFolder(folder));
  if (!trail.ok()) source.fault = Message(trail.status());
  const DamageMarks marks{TrailFolder(folder)};
  if (source.fault.empty()) source.fault = Message(marks.Loss());
  if (source.fault.empty() && !marks.Suspects().empty()) source.fault = "a damaged file is waiting to be fetched again";
  source.trail = std::move(trail).value_or(TrailView());
}

// It matters most when capture is stopped, so the database itself is asked. One that hangs must not hang status.
std::optional<uint64_t> HeldLogBytes(const Config& config, const HostSourceConfig& source) {
  StatusOr<std::unique_ptr<Engine>> engine = MakeEngine(config, source);
  if (!engine.ok()) return std::nullopt;
  const auto bytes = WithinTime(absl::Seconds(1), [engine = *std::move(engine)] { return engine->HeldLogBytes(); });
  return bytes && bytes->ok() ? std::optional(**bytes) : std::nullopt;
}

std::optional<Lag> CacheLag(const Config& config, const SourceConfig& source, const Tip& tip,
                            const pb::ProcessReport& cacher) {
  const HostSourceConfig* hosted = source.is_local() ? nullptr : config.OwnUpstreamOf(source);
  if (!source.is_local() && hosted == nullptr) {
    if (cacher.reads_by().empty()) return std::nullopt;
    return Lag{.age = cacher.behind_since() == 0 ? absl::ZeroDuration()
                                                 : absl::Now() - absl::FromUnixSeconds(cacher.behind_since())};
  }
  const StatusOr<Lag> lag =
      LagBehind(TrailFolder(hosted != nullptr ? hosted->folder
                                              : config.sources.at(source.base).cache.value_or(CacheConfig()).folder),
                tip.end.location);
  return lag.ok() ? std::optional(*lag) : std::nullopt;
}

void WriteClient(const pb::ProcessReport::Client& client, JsonLines& out) {
  out.Object([&] {
    out.Key("name").Text(client.reader());
    out.Key("address").Text(client.address());
    out.Key("state").Text(client.state());
    out.Key("served_from").Text(client.served_from());
    out.Key("location").Text(Location::From(client.location()).ToString());
    WritePolicy(client.checkpoint(), out.Key("checkpoint"));
  });
}

void WriteSource(const SourceStatus& source, JsonLines& out) {
  out.Object([&] {
    out.Key("name").Text(source.name);
    if (!source.base.empty()) out.Key("base").Text(source.base);
    out.Key("state").Text(source.state);
    if (!source.fault.empty()) out.Key("fault").Text(source.fault);
    if (source.trail) source.trail->Members(out);
    if (source.lag) WriteLag(*source.lag, out);
    if (!source.reads_by.empty()) out.Key("reads_by").Text(source.reads_by);
    if (source.held_log_bytes) out.Key("held_log_bytes").Unsigned(*source.held_log_bytes);
    out.Key("clients").Array(source.clients, [&](const auto& client) { WriteClient(client, out); });
  });
}

}  // namespace

StatusOr<Overview> Overview::Gather(const Config& config) {
  const RunFolder run(config);
  DBE_ASSIGN(auto reports, run.Reports());
  std::erase_if(reports, [&](const auto& entry) { return !run.IsRunning(entry.first); });
  Overview overview = {.paused = run.pace() != Pace::kRun};
  overview.processes = reports;
  overview.director_fault = FaultOf(reports["director"], "");
  for (const auto& [name, settings] : config.host.value_or(HostConfig()).sources) {
    const pb::ProcessReport::Fault reported = WorstFault(reports["host"], name);
    SourceStatus& source =
        overview.hosted.emplace_back(SourceStatus{.name = name, .fault = reported.passing() ? "" : reported.message()});
    AddTrail(settings.folder, source);
    AddClients(reports["host"], source);
    if (IsOverdue(reports["host"]))
      source.fault = "the host is frozen; kill it, and it goes on where it was when it is started again";
    if (source.trail->tip) source.held_log_bytes = HeldLogBytes(config, settings);
    if (source.fault.empty() && source.held_log_bytes > settings.held_log_alarm_bytes)
      source.fault = "the database holds back more log than held_log_alarm";
    source.state = !source.trail->tip                     ? "not prepared"
                   : !overview.processes.contains("host") ? "stopped"
                   : !source.fault.empty()                ? "fault"
                   : reported.passing()                   ? "waiting"
                   : settings.is_mirror                   ? "serving a mirror"
                                                          : "capturing";
    if (source.fault.empty()) source.fault = reported.message();
  }
  for (const auto& [name, settings] : config.sources) {
    const std::string role = RunFolder::CacheRole(settings.is_local() ? settings.base : name);
    SourceStatus& source = overview.sources.emplace_back(
        SourceStatus{.name = name, .base = settings.base, .fault = FaultOf(reports[role], name)});
    if (settings.cache) AddTrail(settings.cache->folder, source);
    if (source.trail && source.trail->tip) source.lag = CacheLag(config, settings, *source.trail->tip, reports[role]);
    if (!settings.is_local()) source.reads_by = reports[role].reads_by();
    for (const auto& [reporter, report] : reports) {
      if (reporter != "host") AddClients(report, source);
    }
    source.state = !settings.cache                      ? "not cached"
                   : !source.fault.empty()              ? "fault"
                   : !overview.processes.contains(role) ? "stopped"
                   : overview.paused                    ? "paused"
                                                        : "caching";
  }
  for (const auto& [name, settings] : config.clients) {
    const std::string role = RunFolder::ClientRole(name);
    const std::string fault = FaultOf(reports[role], "");
    overview.syncs.push_back({name, settings.source,
                              !overview.processes.contains(role) ? "stopped"
                              : fault.empty()                    ? "running"
                                                                 : "fault",
                              fault});
  }
  return overview;
}

void Overview::Members(JsonLines& out) const {
  out.Key("paused").Boolean(paused);
  if (!director_fault.empty()) out.Key("fault").Text(director_fault);
  out.Key("processes").Object([&] {
    for (const auto& [role, report] : processes) out.Key(role).Integer(report.process_id());
  });
  out.Key("host_sources").Array(hosted, [&](const SourceStatus& source) { WriteSource(source, out); });
  out.Key("sources").Array(sources, [&](const SourceStatus& source) { WriteSource(source, out); });
  out.Key("syncs").Array(syncs, [&](const SyncStatus& sync) {
    out.Object([&] {
      out.Key("name").Text(sync.name);
      out.Key("source").Text(sync.source);
      out.Key("state").Text(sync.state);
      if (!sync.fault.empty()) out.Key("fault").Text(sync.fault);
    });
  });
}

}  // namespace dbe
