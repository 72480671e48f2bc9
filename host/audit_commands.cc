// dbserver close, info, remove and notify.
#include "cli/output.h"
#include "cli/trail_view.h"
#include "config/run_folder.h"
#include "host/capture_loop.h"
#include "host/commands.h"
#include "host/housekeeper.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/remote.h"
#include "rpc/retry.h"

namespace dbe {
namespace {

StatusOr<TrailView> PreparedTrail(const HostSourceConfig& source) {
  DBE_ASSIGN(TrailView trail, TrailView::Read(TrailFolder(source.folder)));
  if (!trail.tip) return Within(source.name, NotPrepared(source.name));
  return trail;
}

}  // namespace

Status CloseAuditFile(const Config& config, const std::string& name) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  if (source->is_mirror) return MakeEngine(config, *source).status();
  DBE_TRY(PreparedTrail(*source).status());
  StatusOr<uint32_t> afn;
  const RunFolder run(config);
  if (const StatusOr<File> lock = LockFile(run.LockOf("host")); lock.ok()) {
    DBE_ASSIGN(std::unique_ptr<Engine> engine, MakeEngine(config, *source));
    afn = CaptureLoop(*source, std::move(engine)).CloseFile([] { return false; });
    DBE_TRY(Within(source->name, afn.status()));
  } else {
    DBE_ASSIGN(const RemoteAddress address, WithOwnerAccess(config, {config.host->listen.endpoint}));
    Remote host(address);
    // Only a call that harms nothing is repeated, while the host starts.
    DBE_TRY(Retry(kUsualRetryPatience, {}, [&] { return host.ListSources().status(); }));
    afn = host.CloseAuditFile(source->name);
    DBE_TRY(afn.status());
  }
  PrintLine("{}", *afn);
  return Ok();
}

Status ShowAuditInfo(const Config& config, const std::string& name, bool json) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  DBE_ASSIGN(const TrailView trail, PreparedTrail(*source));
  const TrailFolder folder(source->folder);
  if (json) {
    JsonLines out;
    out.Object([&] {
      out.Key("source").Text(source->name);
      trail.Members(out);
    });
    out.EndLine();
    return WriteOutput(out.text());
  }
  PrintLine("{}: {}, lineage {}, in {}", source->name, trail.Summary(), trail.tip->end.identity.lineage,
            folder.path().string());
  std::vector<std::vector<std::string>> rows = {{"AFN", "state", "size", "last written"}};
  for (const uint32_t afn : trail.afns) {
    const FileFacts file = Inspect(folder.AuditFile(afn)).value_or(FileFacts());
    rows.push_back({std::to_string(afn), afn < trail.tip->end.location.afn ? "closed" : "open", FormatBytes(file.size),
                    absl::FormatTime("%Y-%m-%d %H:%M:%S", file.modified, LocalZone())});
  }
  PrintTable(rows, "  ");
  trail.PrintReaders("  ");
  return Ok();
}

Status RemoveAuditFiles(const Config& config, const std::string& name, const std::string& through_afn) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  const std::optional<uint32_t> through = through_afn.empty() ? UINT32_MAX : ParseNumber<uint32_t>(through_afn);
  if (!through) return Invalid("\"{}\" is not an audit file number", through_afn);
  DBE_TRY(PreparedTrail(*source).status());
  DBE_ASSIGN(const uint32_t removed, ApplyRetention(TrailFolder(source->folder), {.remove_through_afn = through}));
  DBE_ASSIGN(const TrailView trail, PreparedTrail(*source));
  PrintLine("{}: removed {}; left: {}", source->name, Count(removed, "audit file"), trail.Summary());
  const uint32_t oldest = trail.afns.front();
  if (oldest > *through) return Ok();
  for (const NamedReader& reader : trail.readers) {
    if (!reader.holds || reader.location.afn > oldest || oldest == trail.afns.back()) continue;
    const Status held = Refused("audit file {} is held for reader {}; to let it go, run `dbenterprise forget {} '{}'`",
                                oldest, reader.name, source->name, reader.name);
    if (!through_afn.empty()) return held;
    PrintLine("{}", Message(held));
  }
  return through_afn.empty()
             ? Ok()
             : Refused("audit file {} is still open; close it first with `dbserver close {}`", oldest, source->name);
}

Status NotifyDirectors(const Config& config, const std::string& name) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  if (source->notify.empty())
    return Invalid("[host.source.{}] has no `notify`; list the directors there", source->name);
  DBE_ASSIGN(const TrailView trail, PreparedTrail(*source));
  const uint32_t closed = trail.tip->end.location.afn - 1;
  Status outcome;
  for (const Endpoint& director : source->notify) {
    const Status status = SendNotice(config, *source, director, closed);
    if (status.ok())
      PrintLine("told {} that the newest closed audit file of {} is {}", director.ToString(), source->name, closed);
    outcome.Update(status);
  }
  return outcome;
}

}  // namespace dbe
