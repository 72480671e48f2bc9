// dbenterprise status. It reads the trails and the processes' reports, so it works whether or not anything runs.
#include "cli/output.h"

#include "cache/damage.h"
#include "cli/policy_json.h"
#include "cli/trail_view.h"
#include "config/run_folder.h"
#include "enterprise/commands.h"
#include "host/engine.h"
#include "platform/deadline.h"
#include "platform/text.h"

namespace dbe {
namespace {

struct SourceStatus {
  std::string name;
  std::string base;
  std::string state;
  std::string fault;
  std::optional<TrailView> trail;
  std::optional<uint64_t> held_log_bytes;
  std::string reads_by;
  std::vector<pb::ProcessReport::Client> clients;
};

struct Overview {
  bool paused = false;
  std::map<std::string, int> processes;  // The ids of those that run, by role.
  std::string director_fault;
  std::vector<SourceStatus> hosted;
  std::vector<SourceStatus> sources;
};

std::string FaultOf(const pb::ProcessReport& report, const std::string& source) {
  for (const pb::ProcessReport::Fault& fault : report.faults()) {
    if (fault.source() == source) return fault.message();
  }
  return "";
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

StatusOr<Overview> Gather(const Config& config) {
  const RunFolder run(config);
  DBE_ASSIGN(auto reports, run.Reports());
  std::erase_if(reports, [&](const auto& entry) { return !run.IsRunning(entry.first); });
  Overview overview = {.paused = run.pace() != Pace::kRun};
  for (const auto& [role, report] : reports) overview.processes[role] = report.process_id();
  overview.director_fault = FaultOf(reports["director"], "");
  for (const auto& [name, settings] : config.host.value_or(HostConfig()).sources) {
    SourceStatus& source =
        overview.hosted.emplace_back(SourceStatus{.name = name, .fault = FaultOf(reports["host"], name)});
    AddTrail(settings.folder, source);
    AddClients(reports["host"], source);
    if (source.trail->tip) source.held_log_bytes = HeldLogBytes(config, settings);
    if (source.fault.empty() && source.held_log_bytes > settings.held_log_alarm_bytes)
      source.fault = "the database holds back more log than held_log_alarm";
    source.state = !source.trail->tip                     ? "not prepared"
                   : !overview.processes.contains("host") ? "stopped"
                   : source.fault.empty()                 ? (settings.is_mirror ? "serving a mirror" : "capturing")
                                                          : "fault";
  }
  for (const auto& [name, settings] : config.sources) {
    const std::string role = RunFolder::CacheRole(settings.is_local() ? settings.base : name);
    SourceStatus& source = overview.sources.emplace_back(
        SourceStatus{.name = name, .base = settings.base, .fault = FaultOf(reports[role], name)});
    if (settings.cache) AddTrail(settings.cache->folder, source);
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
  return overview;
}

void PrintSource(const SourceStatus& source) {
  PrintLine("  {}{}: {}{}", source.name, source.base.empty() ? "" : " (from " + source.base + ")", source.state,
            source.trail ? "; " + source.trail->Summary() : "");
  if (!source.fault.empty()) PrintLine("    {}", source.fault);
  if (!source.reads_by.empty()) PrintLine("    reads its upstream by {}", source.reads_by);
  if (source.held_log_bytes) PrintLine("    the database holds back {} of log", FormatBytes(*source.held_log_bytes));
  if (source.trail) source.trail->PrintReaders("    ");
  std::vector<std::vector<std::string>> rows;
  for (const pb::ProcessReport::Client& client : source.clients) {
    rows.push_back({"client " + (client.reader().empty() ? client.address() : client.reader()),
                    "at " + Location::From(client.location()).ToString(), client.state(),
                    "from the " + client.served_from()});
  }
  PrintTable(rows, "    ");
}

void PrintText(const Config& config, const Overview& overview) {
  const auto state = [&](const std::string& role, const ListenConfig& listen) {
    const auto process = overview.processes.find(role);
    return process == overview.processes.end()
               ? "not running"
               : fmt::format("running on {}, process {}", listen.endpoint.ToString(), process->second);
  };
  if (config.host) PrintLine("host: {}", state("host", config.host->listen));
  for (const SourceStatus& source : overview.hosted) PrintSource(source);
  if (config.sources.empty()) return;
  PrintLine("director: {}{}", state("director", config.director.listen),
            overview.paused ? "; paused until `dbenterprise resume`" : "");
  if (!overview.director_fault.empty()) PrintLine("  {}", overview.director_fault);
  for (const SourceStatus& source : overview.sources) PrintSource(source);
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
    if (!source.reads_by.empty()) out.Key("reads_by").Text(source.reads_by);
    if (source.held_log_bytes) out.Key("held_log_bytes").Unsigned(*source.held_log_bytes);
    out.Key("clients").Array(source.clients, [&](const auto& client) { WriteClient(client, out); });
  });
}

Status PrintJson(const Overview& overview) {
  JsonLines out;
  out.Object([&] {
    out.Key("paused").Boolean(overview.paused);
    if (!overview.director_fault.empty()) out.Key("fault").Text(overview.director_fault);
    out.Key("processes").Object([&] {
      for (const auto& [role, id] : overview.processes) out.Key(role).Integer(id);
    });
    out.Key("host_sources").Array(overview.hosted, [&](const SourceStatus& source) { WriteSource(source, out); });
    out.Key("sources").Array(overview.sources, [&](const SourceStatus& source) { WriteSource(source, out); });
  });
  out.EndLine();
  return WriteOutput(out.text());
}

}  // namespace

Status ShowStatus(const Config& config, bool json) {
  DBE_ASSIGN(const Overview overview, Gather(config));
  if (json) return PrintJson(overview);
  PrintText(config, overview);
  return Ok();
}

}  // namespace dbe
