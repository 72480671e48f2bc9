// dbenterprise cache, and the cacher that the director keeps running.
#include <absl/time/clock.h>

#include "cli/trail_view.h"
#include "enterprise/cacher.h"
#include "enterprise/commands.h"
#include "enterprise/source_stacks.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/extract_store.h"

namespace dbe {
namespace {

// Naming a local source caches its base, and so it.
StatusOr<const SourceConfig*> CachedBase(const Config& config, const std::string& name) {
  DBE_ASSIGN(const SourceConfig* source, config.FindSource(name));
  if (!source->cache)
    return Invalid("{0} is not cached; add [source.{0}.cache] to {1}", source->name, config.file.string());
  return source->is_local() ? config.FindSource(source->base) : source;
}

// The running cacher then brings the cache up to it.
Status ExtractBesideCacher(const SourceConfig& source, Source& upstream, const RunFolder& run,
                           const std::stop_token& stop) {
  const TrailFolder folder(source.cache->folder);
  const ExtractStore extracts(folder);
  const Cancelled cancelled = [&] { return stop.stop_requested(); };
  DBE_ASSIGN(const File lock, extracts.Lock(cancelled));
  DBE_ASSIGN(const FrameFileReader extract, extracts.Take(upstream, {.cancelled = cancelled, .fresh = true}));
  const Location location = extract.begin().location;
  const auto reached = [&] { return folder.ReadTip().value_or(std::nullopt).value_or(Tip()).end.location >= location; };
  const absl::Time deadline = absl::Now() + kUsualRetryPatience;
  while (!reached() && run.IsRunning(RunFolder::CacheRole(source.name)) && absl::Now() < deadline) {
    if (!SleepUnlessStopped(stop, absl::Milliseconds(10))) break;
  }
  PrintLine("{}: took an extract at {}{}", source.name, location,
            reached() ? "" : ", which the cache has yet to reach");
  return Ok();
}

}  // namespace

Status RunCacheCommand(const Config& config, const CacheOptions& options) {
  DBE_ASSIGN(const CacheWords words, CacheWords::Parse(options.words));
  DBE_ASSIGN(const SourceConfig* source, CachedBase(config, options.source));
  const std::stop_token stop = StopOnSignals().get_token();
  BecomeServer();
  DBE_ASSIGN(const SourcePtr upstream, MakeUpstream(config, *source, words.password));
  const RunFolder run(config);
  const std::string role = RunFolder::CacheRole(source->name);
  if (options.extract && !words.range && run.IsRunning(role))
    return Within(source->name, ExtractBesideCacher(*source, *upstream, run, stop));
  DBE_ASSIGN(const File lock, run.Claim(role, "caching of " + source->name));
  if (run.pace() != Pace::kRun) return Refused("caching is paused; run `dbenterprise resume` first");
  DBE_TRY(StartLogFile(config.log_directory(), role, /*stamp_terminal=*/false));
  Reporter reporter(run, role);
  reporter.Update({});
  const absl::Time began = absl::Now();
  const CacheOrder order = {words.range, source->cache->wait, options.extract};
  Cacher cacher(config, *source, upstream, order, reporter, stop);
  const Status status = Within(source->name, cacher.Run());
  if (!status.ok() && cacher.totals().bytes == 0) return status;
  DBE_ASSIGN(const TrailView cache, TrailView::Read(TrailFolder(source->cache->folder)));
  PrintLine("{}: cached {} ({}){} in {:.1f} s by {}; the cache has {}", source->name,
            Count(cacher.totals().updates, "update"), FormatBytes(cacher.totals().bytes),
            options.extract && status.ok() ? " and an extract" : "", absl::ToDoubleSeconds(absl::Now() - began),
            cacher.reads_by(), cache.Summary());
  return status;
}

Status KeepCaching(const Config& config, const std::string& name) {
  DBE_ASSIGN(const SourceConfig* source, CachedBase(config, name));
  const std::stop_token stop = StopOnSignals().get_token();
  BecomeServer();
  DBE_ASSIGN(const SourcePtr upstream, MakeUpstream(config, *source));
  const RunFolder run(config);
  const std::string role = RunFolder::CacheRole(source->name);
  DBE_ASSIGN(const File lock, run.Claim(role, "caching of " + source->name));
  DBE_TRY(StartLogFile(config.log_directory(), role));
  Reporter reporter(run, role);
  reporter.Update({});
  Fault fault(source->name);
  const CacheOrder order = {.wait = absl::InfiniteDuration()};
  do {
    const Status status = Cacher(config, *source, upstream, order, reporter, stop).Run();
    if (status.ok()) break;
    fault.Set(status);
    pb::ProcessReport report;
    report.set_paused(run.pace() != Pace::kRun);
    AddFault(source->name, status, report);
    reporter.Update(std::move(report));
  } while (SleepUnlessStopped(stop, absl::Seconds(1)));
  return Ok();
}

}  // namespace dbe
