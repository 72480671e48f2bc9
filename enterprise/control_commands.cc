// dbenterprise pause, resume, quit, forget and console.
#include <absl/time/clock.h>

#include <algorithm>

#include "cache/catalog.h"
#include "cli/output.h"
#include "config/run_folder.h"
#include "enterprise/commands.h"
#include "enterprise/console_pass.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(60);

// Waits until no running process is one that `lags`.
Status AwaitProcesses(const RunFolder& run,
                      absl::FunctionRef<bool(const std::string& role, const pb::ProcessReport&)> lags) {
  const absl::Time deadline = absl::Now() + kPatience;
  while (true) {
    DBE_ASSIGN(const auto reports, run.Reports());
    const auto slow = std::ranges::find_if(
        reports, [&](const auto& entry) { return run.IsRunning(entry.first) && lags(entry.first, entry.second); });
    if (slow == reports.end()) return Ok();
    if (absl::Now() > deadline)
      return Unavailable("the order stands, but {} (process {}) has not followed it yet", slow->first,
                         slow->second.process_id());
    absl::SleepFor(absl::Milliseconds(10));
  }
}

Status ChangePace(const Config& config, Pace pace) {
  const RunFolder run(config);
  DBE_TRY(run.SetPace(pace));
  return AwaitProcesses(run, [&](const std::string& role, const pb::ProcessReport& report) {
    return (role.starts_with("cache-") || role.starts_with("worker-")) && report.paused() != (pace != Pace::kRun);
  });
}

}  // namespace

Status Pause(const Config& config, bool now) {
  DBE_TRY(ChangePace(config, now ? Pace::kHoldNow : Pace::kHoldAtQuietPoint));
  PrintLine("Caching and serving are paused until `dbenterprise resume`. Capture goes on.");
  return Ok();
}

Status Resume(const Config& config) {
  DBE_TRY(ChangePace(config, Pace::kRun));
  PrintLine("Caching and serving go on.");
  return Ok();
}

Status Quit(const Config& config, bool now) {
  const RunFolder run(config);
  DBE_ASSIGN(const auto reports, run.Reports());
  // A host that the director did not start is not ours to stop; one that it did is gone before it.
  const auto stoppable = [](const std::string& role, const pb::ProcessReport&) { return role != "host"; };
  if (std::ranges::none_of(reports, [&](const auto& entry) {
        return stoppable(entry.first, entry.second) && run.IsRunning(entry.first);
      })) {
    PrintLine("No director or caching is running.");
    return Ok();
  }
  DBE_TRY(ReplaceFile(run.QuitOrder(), now ? "now" : "", /*durable=*/false));
  DBE_TRY(AwaitProcesses(run, stoppable));
  PrintLine("Stopped.");
  return Remove(run.QuitOrder());
}

Status ForgetReader(const Config& config, const std::string& source, const std::string& reader) {
  struct Entry {
    Path folder;
    RetentionPolicy retention;
    std::string reader;
  };
  std::vector<Entry> entries;
  const StatusOr<const SourceConfig*> served = config.FindSource(source);
  if (served.ok()) {
    const SourceConfig& settings = **served;
    if (settings.cache) entries.push_back({settings.cache->folder, settings.cache->retention, reader});
    const auto& base_cache = settings.is_local() ? config.sources.at(settings.base).cache : std::nullopt;
    if (base_cache)
      entries.push_back({base_cache->folder, base_cache->retention, OwnReaderName(settings.name) + " " + reader});
  }
  const StatusOr<const HostSourceConfig*> hosted = config.FindHostSource(source);
  if (hosted.ok()) entries.push_back({(*hosted)->folder, (*hosted)->retention, reader});
  if (!served.ok() && !hosted.ok()) return served.status();
  bool known = false;
  uint32_t removed = 0;
  for (const Entry& entry : entries) {
    const TrailFolder folder(entry.folder);
    if (!Exists(folder.CatalogFile())) continue;
    DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
    DBE_ASSIGN(const bool forgotten, catalog.ForgetReader(entry.reader));
    DBE_ASSIGN(const uint32_t files, forgotten ? ApplyRetention(folder, entry.retention) : 0);
    known |= forgotten;
    removed += files;
  }
  if (!known)
    return NotFound(
        "{} has no reader named {}; `dbenterprise status` lists them, each under the source that holds files for it",
        Lower(source), reader);
  PrintLine("{}: forgot {}, and removed {}", Lower(source), reader, Count(removed, "audit file"));
  return Ok();
}

Status PrintConsoleLink(const Config& config) {
  if (!config.director.console)
    return Invalid(R"(the console is off; add console = "127.0.0.1:8080" to [director], and restart it)");
  DBE_ASSIGN(const Secret owner_token, RunFolder(config).OwnerToken());
  DBE_ASSIGN(const std::string pass, IssuePass(owner_token, PassKind::kLink));
  PrintLine("{}://{}/#pass={}", config.director.listen.tls ? "https" : "http",
            config.director.console->ForDialing().ToString(), pass);
  return Ok();
}

}  // namespace dbe
