// dbenterprise scrub.
#include <algorithm>

#include "cache/damage.h"
#include "cli/output.h"
#include "config/run_folder.h"
#include "enterprise/commands.h"
#include "enterprise/mender.h"
#include "enterprise/source_stacks.h"
#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

using Findings = std::map<uint32_t, Status>;  // By part, as in DamageMarks.

Status Note(Findings& findings, uint32_t part, const Status& status) {
  if (!absl::IsDataLoss(status)) return status;
  findings.emplace(part, status);
  return Ok();
}

// Damaged extracts are removed, since the next clone takes another.
StatusOr<Findings> Examine(const std::string& title, const TrailFolder& folder) {
  Findings findings;
  DBE_ASSIGN(const std::optional<Tip> tip, folder.ReadTip());
  DBE_ASSIGN(const uint32_t first_afn, folder.FirstAfn());
  if (!tip && first_afn != 0)
    findings[DamageMarks::kCatalogAndTip] = DataLoss("{} is damaged or missing", folder.TipFile().string());
  if (!tip) return findings;
  DBE_TRY(Note(findings, DamageMarks::kCatalogAndTip, CheckCatalog(folder, tip->end.identity)));
  if (!findings.empty()) return findings;
  Progress progress;
  const uint32_t count = tip->end.location.afn - first_afn + 1;
  for (uint32_t done = 0; done < count; ++done) {
    progress.Show(title, static_cast<double>(done) / count);
    DBE_TRY(Note(findings, first_afn + done, CheckAuditFile(folder, tip->end.identity, first_afn + done)));
  }
  progress.Erase();
  DBE_ASSIGN(const std::vector<Location> extracts, folder.ListExtracts());
  for (const Location extract : extracts) {
    const Status status = CheckExtract(folder.ExtractFile(extract));
    if (!absl::IsDataLoss(status)) continue;
    PrintLine("{}: {}; removed it", title, Message(status));
    DBE_TRY(Remove(folder.ExtractFile(extract)));
  }
  return findings;
}

// By itself, or by waiting for the cacher that runs.
Status Mend(const Config& config, const SourceConfig& base, absl::FunctionRef<bool()> needed,
            const std::stop_token& stop) {
  constexpr absl::Duration kPatienceWithoutUpstream = absl::Seconds(3);
  DBE_ASSIGN(const SourcePtr upstream, MakeUpstream(config, base));
  const RunFolder run(config);
  for (const absl::Time began = absl::Now(); needed();) {
    Status status;
    if (const StatusOr<File> role = LockFile(run.LockOf(RunFolder::CacheRole(base.name))); role.ok()) {
      status = MendCaches(config, base, upstream, [&] { return stop.stop_requested(); });
    } else if (absl::Now() - began > kPatienceWithoutUpstream) {
      status = upstream->Describe().status();
    }
    if (!needed()) break;
    DBE_TRY(status);
    if (!SleepUnlessStopped(stop, absl::Milliseconds(50))) return absl::CancelledError("interrupted");
  }
  return Ok();
}

// Returns how many parts stay damaged.
size_t Conclude(const std::string& title, const TrailFolder& folder, const Findings& findings) {
  for (const auto& [part, damage] : findings) PrintLine("{}: {}", title, Message(damage));
  if (findings.empty()) {
    PrintLine("{}: sound; {}, {}", title,
              Count(folder.ListAuditFiles().value_or(std::vector<uint32_t>()).size(), "audit file"),
              FormatBytes(folder.AuditBytes().value_or(0)));
  }
  return findings.size();
}

StatusOr<size_t> ScrubCache(const Config& config, const SourceConfig& base, const SourceConfig& source,
                            const std::stop_token& stop) {
  const TrailFolder folder(source.cache->folder);
  const DamageMarks marks(folder);
  // Files can be examined only once the catalog and the tip are sound, so mending may take two rounds.
  for (Findings tried;;) {
    DBE_ASSIGN(Findings findings, Examine(source.name, folder));
    for (const auto& [part, damage] : tried) {
      if (!findings.contains(part)) PrintLine("{}: {}; mended", source.name, Message(damage));
    }
    std::erase_if(tried, [&](const auto& entry) { return !findings.contains(entry.first); });
    if (findings.empty()) DBE_TRY(Remove(folder.DamageFolder()));
    if (findings.size() == tried.size()) return Conclude(source.name, folder, findings);
    for (const auto& [part, damage] : findings) {
      DBE_TRY(marks.Clear(part));
      marks.Suspect(part);
    }
    if (const Status status = Mend(config, base, [&] { return !marks.Suspects().empty(); }, stop); !status.ok()) {
      for (auto& [part, damage] : findings)
        damage = DataLoss("{}; it cannot be mended now: {}", Message(damage), Message(status));
      return Conclude(source.name, folder, findings);
    }
    tried = std::move(findings);
  }
}

}  // namespace

Status Scrub(const Config& config, const std::string& name, bool suspects_only) {
  const std::stop_token stop = StopOnSignals().get_token();
  const StatusOr<const SourceConfig*> served = config.FindSource(name);
  const StatusOr<const HostSourceConfig*> hosted = config.FindHostSource(name);
  if (!hosted.ok() || suspects_only) DBE_TRY(served.status());
  if (suspects_only) {
    DBE_TRY(StartLogFile(config.log_directory(), "mend-" + (*served)->name));
    return Mend(config, **served, [&] { return HasSuspects(config, **served); }, stop);
  }
  if (!hosted.ok() && !(*served)->cache)
    return Invalid("{} is not cached, so it has no files to check", (*served)->name);
  size_t damaged = 0;
  if (hosted.ok()) {
    const std::string title = "host source " + (*hosted)->name;
    DBE_ASSIGN(const Findings findings, Examine(title, TrailFolder((*hosted)->folder)));
    const DamageMarks marks{TrailFolder((*hosted)->folder)};
    DBE_TRY(Remove(TrailFolder((*hosted)->folder).DamageFolder()));
    for (const auto& [part, damage] : findings) DBE_TRY(marks.GiveUp(part, damage));
    damaged += Conclude(title, TrailFolder((*hosted)->folder), findings);
  }
  if (served.ok()) {
    const SourceConfig& base = (*served)->is_local() ? config.sources.at((*served)->base) : **served;
    for (const SourceConfig* source : CachesOf(config, **served)) {
      DBE_ASSIGN(const size_t left, ScrubCache(config, base, *source, stop));
      damaged += left;
    }
  }
  return damaged == 0
             ? Ok()
             : DataLoss("{} left. If upstream no longer has that audit, the clients that need it must clone again",
                        Count(damaged, "damaged file"));
}

}  // namespace dbe
