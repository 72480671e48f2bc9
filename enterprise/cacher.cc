#include "enterprise/cacher.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "cache/damage.h"
#include "cache/offload.h"
#include "enterprise/mender.h"
#include "enterprise/source_stacks.h"
#include "platform/text.h"
#include "rpc/direct_feed.h"
#include "rpc/extract_store.h"

namespace dbe {
namespace {

constexpr absl::Duration kUpkeepInterval = absl::Milliseconds(100);
constexpr absl::Duration kSyncInterval = absl::Seconds(1);
constexpr absl::Duration kReviewInterval = absl::Seconds(5);
constexpr absl::Duration kLongestUnpublished = absl::Milliseconds(25);
constexpr StatusCode kMendingDue = StatusCode::kAlreadyExists;
constexpr int kMostMendingPasses = 3;
constexpr char kImagesDroppedNote[] = "before-images dropped";

bool SameLayouts(const LayoutList& a, const LayoutList& b) {
  return std::ranges::equal(a, b, {}, &Layout::id, &Layout::id);
}

}  // namespace

Cacher::Cacher(const Config& config, const SourceConfig& source, SourcePtr upstream, const CacheOrder& order,
               Reporter& reporter, std::stop_token stop)
    : config_(config),
      source_(source),
      upstream_(std::move(upstream)),
      order_(order),
      reporter_(reporter),
      stop_(std::move(stop)),
      run_(config),
      folder_(source.cache->folder),
      range_end_(order.range && order.range->last != UINT32_MAX ? Location::StartOfFile(order.range->last + 1)
                                                                : kNoEnd),
      began_(absl::Now()),
      retrier_(order.wait, stop_),
      progress_(order.wait != absl::InfiniteDuration()) {}

Cancelled Cacher::WhenStopping() const {
  return [this] { return Stopping(); };
}

Status Cacher::Run() {
  const std::stop_callback wake_on_stop(stop_, [this] { waker_.Wake(); });
  Status status;
  do {
    status = Attempt();
    // A local cache that is found damaged is set aside rather than ending the attempt.
    const auto mending_due = [&] {
      return status.code() == kMendingDue || (status.ok() && !Stopping() && HasSuspects(config_, source_));
    };
    for (int pass = 0; pass < kMostMendingPasses && mending_due(); ++pass) status = Attempt();
    if (status.code() == kMendingDue) status = Unavailable("{}", Message(status));
    connection_ = status;
    if (base_) {
      DBE_TRY(base_->Rewind());
      locals_->Rewind();
      // What the base has is passed on even while the host is away.
      if (status.ok() || absl::IsUnavailable(status)) DBE_TRY(CatchUpLocals());
    }
    ReadOrders();
    Report();
  } while (!Stopping() && retrier_.Again(status));
  progress_.Erase();
  if (Stopping() && (absl::IsCancelled(status) || absl::IsUnavailable(status))) status = Ok();
  if (!base_ || !base_->writer().started()) return status;
  locals_->Finish();
  status.Update(base_->Finish());
  if (status.ok()) status = Secure();
  for (const SourceConfig* cached : CachesOf(config_, source_)) {
    if (status.ok()) status = RetainAndOffload(TrailFolder(cached->cache->folder), cached->cache->retention, stop_);
  }
  return status.ok() && !Stopping() ? locals_->FirstFault() : status;
}

Status Cacher::OpenCaches() {
  if (base_) return Ok();
  if (const std::optional<Tip> tip = folder_.ReadTip().value_or(std::nullopt))
    DBE_TRY(Suspecting(CheckCatalog(folder_, tip->end.identity)));
  StatusOr<std::unique_ptr<CacheSink>> base = CacheSink::Open(folder_, source_.filter, nullptr);
  DBE_TRY(Suspecting(base.status()));
  base_ = *std::move(base);
  locals_.emplace(config_, source_, *base_, current_, std::bind_front(&Cacher::ExtractFor, this));
  if (!base_->writer().started()) return Ok();
  DBE_ASSIGN(current_, base_->writer().catalog().CurrentLayouts(base_->writer().identity()));
  return Ok();
}

// Damage to the base cache calls for another attempt, which begins by mending it.
Status Cacher::Suspecting(const Status& status) {
  if (!absl::IsDataLoss(status)) return status;
  const DamageMarks marks(folder_);
  if (!marks.Suspect(DamageMarks::kCatalogAndTip)) return marks.Loss().ok() ? status : marks.Loss();
  return Error(kMendingDue, "{}", Message(status));
}

Status Cacher::ExtractFor(const Filter& filter, bool fresh, ExtractSink& sink) {
  const ExtractStore extracts(folder_);
  ExtractOptions options = {.cancelled = WhenStopping()};
  options.accepts = [&](const LayoutList& layouts) {
    return filter.Project(layouts, /*base_has_before_images=*/true).ok();
  };
  DBE_ASSIGN(const File lock, extracts.Lock(options.cancelled));
  DBE_ASSIGN(const Position earliest, folder_.Earliest());
  DBE_ASSIGN(std::optional<FrameFileReader> extract, extracts.Find(earliest.identity, earliest.location.afn, options));
  if (fresh || !extract) {
    options.fresh = true;
    DBE_ASSIGN(extract, extracts.Take(*upstream_, options));
  }
  return ExtractStore::Send(*extract, options, sink);
}

Status Cacher::Mend() {
  locals_.reset();
  base_.reset();
  written_last_afn_ = 0;
  return MendCaches(config_, source_, upstream_, WhenStopping());
}

Status Cacher::CatchUpLocals() {
  if (!base_->writer().started() || !feeds_locals_from_base()) return Ok();
  if (!planned_) DBE_TRY(ReviewLocals());
  for (bool more = true; more && !Stopping();) {
    DBE_ASSIGN(more, locals_->CatchUpFromBase());
    locals_->Publish(absl::Now());
  }
  locals_->Sync();
  locals_->Rewind();
  return Ok();
}

Status Cacher::CheckLineage(const Identity& upstream) const {
  const StatusOr<Position> cached = folder_.Earliest();
  // Our own host has a new lineage only because its operator prepared it anew; another may be a wrong address.
  if (!cached.ok() || cached->identity.lineage == upstream.lineage || HasOwnUpstream(config_, source_)) return Ok();
  return Refused(
      "the cache is from another lineage than upstream has now: capture was set up anew, or `upstream` is wrong. "
      "To cache the new one, remove {}",
      folder_.path().string());
}

Status Cacher::Attempt() {
  const StatusOr<SourceFacts> host = upstream_->Describe();
  if (host.ok()) DBE_TRY(CheckLineage(host->end.identity));
  // Local caches can be mended while the host is away.
  if (const Status mended = HasSuspects(config_, source_) ? Mend() : Ok(); host.ok()) DBE_TRY(mended);
  if (host.ok() || (absl::IsUnavailable(host.status()) && folder_.Earliest().ok())) DBE_TRY(OpenCaches());
  reads_by_ = {};
  DBE_TRY(host.status());
  direct_folder_ = DirectFolder(source_.upstream, *host);
  // Waiting for ever needs no barrier, and so no working database.
  const bool endless = order_.wait == absl::InfiniteDuration();
  const bool range_is_closed = host->end.location >= range_end_;
  DBE_ASSIGN(Position barrier, endless || range_is_closed ? host->end : upstream_->Barrier(WhenStopping()));
  DBE_TRY(Prepare({barrier, host->before_images, host->held_back}));
  if (order_.extract && !extracted_) {
    const ExtractStore extracts(folder_);
    DBE_ASSIGN(const File lock, extracts.Lock(WhenStopping()));
    DBE_ASSIGN(const FrameFileReader extract, extracts.Take(*upstream_, {.cancelled = WhenStopping(), .fresh = true}));
    extracted_ = true;
    barrier.location = std::max(barrier.location, extract.begin().location);
    if (extract.begin().location.IsPast(range_end_)) {
      LogWarning(
          "the extract is at {}, past the range; clients held to the cache can clone from it once the cache gets there",
          extract.begin().location);
    }
  }
  connection_ = Ok();
  return Pump(barrier.location);
}

Status Cacher::Prepare(const SourceFacts& host) {
  const Identity& identity = host.end.identity;
  DBE_ASSIGN(const Position earliest, upstream_->Earliest());
  DBE_ASSIGN(const std::string images_note, base_->writer().catalog().Note(kImagesDroppedNote));
  bool follows = base_->Follows(identity);
  if (follows && source_.cache->before_images && !images_note.empty()) {
    DBE_ASSIGN(const Position first, folder_.Earliest());
    if (first.location < earliest.location) {
      return Refused(
          "the cache was written without before-images, and the host no longer has all of its audit; keep "
          "before_images = false, or remove {}",
          folder_.path().string());
    }
    follows = false;
  }
  std::optional<CacheState> cache;
  if (follows) {
    DBE_ASSIGN(const uint32_t first_afn, folder_.FirstAfn());
    cache = {first_afn, base_->writer().newest_afn(), base_->end().afn};
  } else if (base_->writer().started()) {
    LogInfo("{}: caching anew, since upstream's lineage or filter, or `before_images`, has changed", source_.name);
  }
  std::optional<uint32_t> last_afn = planned_ && cache ? std::optional(cache->last_afn) : std::nullopt;
  if (!planned_ && !order_.range && (follows || !base_->writer().started())) {
    DBE_ASSIGN(last_afn, ReadLastAfn(folder_));
  }
  const uint32_t host_last = host.end.location.afn - (host.held_back && host.end.location.index == 0 ? 1 : 0);
  DBE_ASSIGN(const FetchPlan plan, PlanFetch(planned_ && cache ? std::nullopt : order_.range, last_afn, cache,
                                             {earliest.location.afn, host_last}));
  if (plan.start || plan.backfill) {
    const uint32_t afn = plan.start.value_or(plan.backfill.value_or(0));
    DBE_ASSIGN(const Position begin, afn == earliest.location.afn && earliest.location.absn != 0
                                         ? earliest
                                         : BeginOfFile(*upstream_, identity, afn, WhenStopping()));
    DBE_TRY(upstream_->Acknowledge(identity, {OwnReaderName("cache"), acknowledged_ = begin.location}));
    if (plan.start) {
      if (!base_->writer().started())
        LogInfo("{}: there is no cache in {}; starting one at audit file {}", source_.name, folder_.path().string(),
                afn);
      // Readers believe a cache once it has a tip, so its layouts go in first.
      DBE_TRY(base_->writer().catalog().Restart(identity));
      current_.clear();
      DBE_TRY(RefreshLayouts());
    }
    DBE_TRY(plan.start ? base_->Start(begin) : Backfill(begin, cache->first_afn));
  }
  if (source_.cache->before_images != images_note.empty() || plan.start) {
    DBE_TRY(base_->writer().catalog().SetNote(kImagesDroppedNote, source_.cache->before_images ? "" : "yes"));
  }
  planned_ = true;
  DBE_TRY(RefreshLayouts());
  DBE_TRY(ReviewLocals(/*rebuild=*/plan.backfill.has_value()));
  return Secure();
}

Status Cacher::Backfill(const Position& begin, uint32_t first_cached_afn) {
  DBE_ASSIGN(const Fetched fetched,
             Refetch(folder_, *BehindCache(config_, source_, upstream_), begin.identity, begin.location.afn,
                     Location::StartOfFile(first_cached_afn), WhenStopping()));
  totals_ = {totals_.updates + fetched.updates, totals_.bytes + fetched.bytes};
  return Ok();
}

Status Cacher::RefreshLayouts() {
  DBE_ASSIGN(LayoutList layouts, upstream_->Layouts(Source::Freshness::kLatest));
  for (const LayoutPtr& layout : layouts) newest_layout_id_ = std::max(newest_layout_id_, layout->id());
  if (SameLayouts(layouts, current_)) return Ok();
  current_ = std::move(layouts);
  return base_->writer().catalog().SetCurrentLayouts(current_);
}

Status Cacher::ReviewLocals(bool rebuild) {
  last_review_ = absl::Now();
  DBE_ASSIGN(Position earliest, folder_.Earliest());
  if (!feeds_locals_from_base()) {
    DBE_ASSIGN(const Position upstream, upstream_->Earliest());
    earliest.location = std::max(earliest.location, upstream.location);
  }
  return locals_->Review(earliest, rebuild);
}

// False if the feed had none.
StatusOr<bool> Cacher::TakeFrames(Feed& feed, Location& position) {
  const absl::Time deadline = absl::Now() + kLongestUnpublished;
  bool took = false;
  while (position < range_end_ && (!took || absl::Now() < deadline)) {
    holding_ = pace_ == Pace::kHoldNow || (pace_ != Pace::kRun && !inside_transaction_);
    DBE_ASSIGN(const Frame* frame, holding_ ? nullptr : feed.Next());
    if (frame == nullptr) break;
    if (frame->begin() > position)
      return DataLoss("upstream sent audit from {} where {} was due", frame->begin(), position);
    if (const auto& ids = frame->header.layout_ids(); !ids.empty() && std::ranges::max(ids) > newest_layout_id_) {
      newest_layout_id_ = std::ranges::max(ids);
      DBE_TRY(RefreshLayouts());
      DBE_TRY(ReviewLocals());
    }
    if (frame->end() > base_->end()) {
      totals_.updates += frame->header.update_count() - frame->CountBefore(base_->end());
      totals_.bytes += frame->bytes.size();
    }
    shared_.Set(*frame, feed.layouts());
    DBE_TRY(base_->Take(shared_));
    locals_->Take(shared_);
    position = frame->end();
    inside_transaction_ = frame->header.open();
    took = true;
  }
  return took;
}

Status Cacher::Pump(Location barrier) {
  const auto needed_from = [&] { return feeds_locals_from_base() ? base_->end() : locals_->LeastEnd(base_->end()); };
  Location position = needed_from();
  const Location first = position;
  inside_transaction_ = false;
  const Position from = {base_->writer().identity(), position};
  const Feed::Wake wake = [this] { waker_.Wake(); };
  const FeedPtr feed =
      direct_folder_ ? FollowDirectly(*upstream_, *direct_folder_, from, wake) : upstream_->Follow(from, wake);
  absl::Time last_news = absl::Now();
  while (!Stopping()) {
    reads_by_ = feed->tier() == kDirectTier ? kDirectTier : "gRPC";
    DBE_TRY(Upkeep(absl::Now()));
    if (needed_from() < position) return Unavailable("a local cache needs earlier audit");
    DBE_ASSIGN(const bool took, TakeFrames(*feed, position));
    const absl::Time now = absl::Now();
    if (took || holding_) last_news = now;
    if (!holding_ && feed->caught_up()) last_caught_up_ = now;
    if (took || feed->caught_up()) retrier_.Progressed();
    DBE_ASSIGN(const absl::Time base_due, base_->Publish(now));
    DBE_ASSIGN(const bool built, feeds_locals_from_base() && !holding_ ? locals_->CatchUpFromBase() : false);
    const absl::Time due = std::min(base_due, locals_->Publish(now));
    if (position >= range_end_ || (position >= barrier && !inside_transaction_ && now - last_news >= order_.wait))
      break;
    if (progress_.due()) {
      const double whole = static_cast<double>(std::max(barrier.absn, position.absn) - first.absn + 1);
      progress_.Show(fmt::format("{}: audit file {}, {}, {}", source_.name, position.afn,
                                 Count(totals_.updates, "update"), FormatBytes(totals_.bytes)),
                     range_end_ == kNoEnd
                         ? static_cast<double>(position.absn - first.absn + 1) / whole
                         : static_cast<double>(position.afn - first.afn) / (range_end_.afn - first.afn));
    }
    if (!took && !built) waker_.Wait(std::min(due - now, kUpkeepInterval));
  }
  return Ok();
}

Status Cacher::Upkeep(absl::Time now) {
  if (now - last_upkeep_ < kUpkeepInterval) return Ok();
  last_upkeep_ = now;
  ReadOrders();
  if (now - last_sync_ >= kSyncInterval && HasSuspects(config_, source_))
    return Error(kMendingDue, "a cache is damaged");
  if (now - last_sync_ >= kSyncInterval || acknowledged_.afn != base_->writer().synced().afn) DBE_TRY(Secure());
  if (now - last_review_ >= kReviewInterval) {
    // A dropped table leaves no trace in the audit.
    const LayoutList before = current_;
    DBE_TRY(RefreshLayouts());
    if (locals_->any_set_aside() || !SameLayouts(before, current_)) DBE_TRY(ReviewLocals());
    last_review_ = now;
  }
  Report();
  return Ok();
}

// Upstream hears of progress only once it is durable here.
Status Cacher::Secure() {
  last_sync_ = absl::Now();
  TrailWriter& writer = base_->writer();
  DBE_TRY(Suspecting(writer.CheckFiles()));
  DBE_TRY(writer.Sync());
  locals_->Sync();
  if (written_last_afn_ != writer.newest_afn()) DBE_TRY(WriteLastAfn(folder_, written_last_afn_ = writer.newest_afn()));
  const Location safe = feeds_locals_from_base() ? writer.synced() : locals_->LeastSynced(writer.synced());
  if (safe == acknowledged_) return Ok();
  if (safe.afn != acknowledged_.afn) DBE_TRY(ApplyRetention(folder_, source_.cache->retention).status());
  // An acknowledgement that is lost only makes upstream keep more.
  const Status status = upstream_->Acknowledge(writer.identity(), {OwnReaderName("cache"), acknowledged_ = safe});
  return absl::IsUnavailable(status) ? Ok() : status;
}

void Cacher::ReadOrders() {
  pace_ = run_.pace();
  // An older order was left by a quit command that was interrupted.
  quit_ = Inspect(run_.QuitOrder()).value_or(FileFacts()).modified >= began_;
}

void Cacher::Report() {
  pb::ProcessReport report;
  report.set_paused(holding_ || (pace_ != Pace::kRun && !connection_.ok()));
  report.set_reads_by(std::string(reads_by_));
  if (absl::Now() - last_caught_up_ > absl::Seconds(2)) report.set_behind_since(absl::ToUnixSeconds(last_caught_up_));
  AddFault(source_.name, connection_, report);
  if (locals_) locals_->Report(report);
  reporter_.Update(std::move(report));
}

}  // namespace dbe
