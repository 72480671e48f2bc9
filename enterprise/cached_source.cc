#include "enterprise/cached_source.h"

#include <algorithm>

#include "cache/damage.h"
#include "rpc/trail_feed.h"

namespace dbe {
namespace {

constexpr std::string_view kLocalTier = "local cache";
constexpr std::string_view kBaseTier = "base cache";

// Damage is marked for the mender. Until that has given the part up, it is a reason to try again.
Status AwaitingMender(const TrailFolder& folder, uint32_t part, const Status& status) {
  if (!absl::IsDataLoss(status) || !DamageMarks(folder).Suspect(part)) return status;
  return Unavailable("{}; it is being fetched again", Message(status));
}

// Reads the cache wherever it has the audit, or is about to, and otherwise what is behind it, if that is given.
class TieredFeed final : public Feed {
 public:
  TieredFeed(const TrailFolder& folder, const Position& from, std::string tier, Source* behind, Wake wake)
      : folder_(folder),
        identity_(from.identity),
        behind_source_(behind),
        wake_(std::move(wake)),
        cache_(folder, from, std::move(tier), wake_) {
    if (behind == nullptr) cache_.FailIfStartedAnew();
  }

  StatusOr<const Frame*> Next() override {
    const Location position = cache_.reader().position();
    if (position.afn >= first_cached_afn_) {
      StatusOr<const Frame*> frame = cache_.Next();
      damage_ = absl::IsDataLoss(frame.status()) ? frame.status() : Ok();
      if (!damage_.ok()) {
        const Status awaited = AwaitingMender(folder_, position.afn, damage_);
        if (behind_source_ == nullptr) return awaited;
      }
      const bool lacks = absl::IsOutOfRange(frame.status()) || !damage_.ok();
      const bool ran_out = frame.ok() && *frame == nullptr;
      if (behind_source_ == nullptr || (!lacks && (!ran_out || CacherWillBring()))) {
        behind_.reset();
        return frame;
      }
      if (lacks) first_cached_afn_ = position.afn + 1;
    }
    if (!behind_) behind_ = behind_source_->Follow({identity_, cache_.reader().position()}, wake_);
    const StatusOr<const Frame*> frame = behind_->Next();
    if (absl::IsOutOfRange(frame.status())) DBE_TRY(damage_);
    if (frame.ok() && *frame != nullptr) cache_.reader().MoveTo((*frame)->end());
    return frame;
  }

  bool caught_up() const override { return current().caught_up(); }
  const LayoutMap& layouts() const override { return current().layouts(); }
  std::string_view tier() const override { return current().tier(); }

 private:
  const Feed& current() const { return behind_ ? *behind_ : static_cast<const Feed&>(cache_); }

  // A base's cacher is worth waiting for however far behind it is, to spare the host. A local cache that is still
  // being built is not: filtering the base costs nobody much.
  bool CacherWillBring() {
    return cache_.reader().end() && (cache_.caught_up() || cache_.tier() == kBaseTier) && folder_.HasWriter();
  }

  const TrailFolder& folder_;
  const Identity identity_;
  Source* const behind_source_;
  const Wake wake_;
  TrailFeed cache_;
  FeedPtr behind_;
  Status damage_;                  // Of the cache's file that is being read from behind it.
  uint32_t first_cached_afn_ = 0;  // As far as is known.
};

}  // namespace

Status CachedSource::NothingCached() const {
  if (!folder_.HasWriter() && folder_.Earliest().ok() && !folder_.ReadTip().value_or(std::nullopt)) {
    return AwaitingMender(folder_, DamageMarks::kCatalogAndTip,
                          DataLoss("{} is damaged or missing", folder_.TipFile().string()));
  }
  if (folder_.HasWriter() || config_.start == CacheConfig::Start::kDirector)
    return Unavailable("nothing is cached yet");
  return Refused("nothing is cached yet under the present filter; run `dbenterprise cache {}`", base_name_);
}

StatusOr<SourceFacts> CachedSource::Describe() {
  DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
  const auto from_cache = [&]() -> StatusOr<SourceFacts> {
    if (!tip) return NothingCached();
    return SourceFacts{tip->end, config_.before_images || role_ == Role::kBaseWithoutFrames, only()};
  };
  if (Authoritative() && (tip || only())) return from_cache();
  StatusOr<SourceFacts> facts = behind_->Describe();
  if (absl::IsUnavailable(facts.status()) && tip && !is_local()) return from_cache();
  if (facts.ok() && role_ == Role::kLocalWithLookups && (!tip || tip->end.identity != facts->end.identity))
    return NothingCached();
  if (!facts.ok() || !only()) return facts;
  if (!tip || tip->end.identity != facts->end.identity) return NothingCached();
  return SourceFacts{tip->end, facts->before_images, true};
}

StatusOr<Position> CachedSource::Earliest() {
  DBE_ASSIGN(const SourceFacts facts, Describe());
  StatusOr<Position> cached = folder_.Earliest();
  // A damaged or missing first file is not to be skipped.
  const uint32_t first_afn = folder_.FirstAfn().value_or(0);
  const std::optional<Tip> tip = folder_.ReadTip().value_or(std::nullopt);
  if (tip && first_afn != 0 && (!cached.ok() || first_afn < cached->location.afn))
    cached = Position{tip->end.identity, Location::StartOfFile(first_afn)};
  if (!cached.ok() || cached->identity != facts.end.identity || (role_ == Role::kBaseWithoutFrames && !only()))
    return behind_->Earliest();
  if (only() || role_ == Role::kLocalWithLookups || cached->location.afn == 1) return cached;
  const StatusOr<Position> further = behind_->Earliest();
  return further.ok() && further->identity == cached->identity && further->location < cached->location ? further
                                                                                                       : cached;
}

StatusOr<LayoutList> CachedSource::Layouts(Freshness freshness) {
  if (is_local()) return behind_->Layouts(freshness);
  DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
  if (!tip) return only() ? NothingCached() : behind_->Layouts(freshness);
  if (!only() && (freshness == Freshness::kLatest || !Authoritative())) {
    StatusOr<LayoutList> layouts = behind_->Layouts(freshness);
    if (!absl::IsUnavailable(layouts.status()) && !absl::IsDataLoss(layouts.status())) return layouts;
  }
  const StatusOr<Catalog> catalog = Catalog::OpenFor(folder_, tip->end.identity);
  const StatusOr<LayoutList> layouts = catalog.ok() ? catalog->CurrentLayouts(tip->end.identity) : catalog.status();
  DBE_TRY(AwaitingMender(folder_, DamageMarks::kCatalogAndTip, layouts.status()));
  return layouts;
}

StatusOr<Position> CachedSource::Barrier(const Cancelled& cancelled) {
  if (!only()) {
    DBE_ASSIGN(const Position barrier, behind_->Barrier(cancelled));
    // A filter that no longer fits stops the cache, which would never get there.
    if (role_ == Role::kLocalWithLookups) DBE_TRY(behind_->Layouts(Freshness::kLatest).status());
    // A cache can have more than a mirror that has taken its host's place.
    const std::optional<Tip> tip = folder_.ReadTip().value_or(std::nullopt);
    return tip && tip->end.identity == barrier.identity && tip->end.location > barrier.location ? tip->end : barrier;
  }
  DBE_ASSIGN(const SourceFacts facts, Describe());
  return facts.end;
}

FeedPtr CachedSource::Follow(const Position& from, Feed::Wake wake) {
  if (role_ == Role::kBaseWithoutFrames) return behind_->Follow(from, std::move(wake));
  const std::string tier(is_local() ? kLocalTier : kBaseTier);
  return std::make_unique<TieredFeed>(
      folder_, from, tier, only() || role_ == Role::kLocalWithLookups ? nullptr : behind_.get(), std::move(wake));
}

StatusOr<std::optional<FrameFileReader>> CachedSource::FindExtract(const Position& end, const ExtractOptions& options) {
  if (options.fresh && !options.cached_only) return std::nullopt;
  const StatusOr<Position> cached = folder_.Earliest();
  const bool has_audit = cached.ok() && cached->identity == end.identity;
  uint32_t first_afn = has_audit ? cached->location.afn : UINT32_MAX;
  if (!options.cached_only && !Authoritative()) {
    // With no cacher running, the audit after the cache's end must still be upstream.
    const StatusOr<Position> upstream = behind_->Earliest();
    DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
    if (upstream.ok() && (!has_audit || !tip || tip->end.location.afn < upstream->location.afn))
      first_afn = upstream->location.afn;
  }
  return extracts_.Find(end.identity, first_afn, options);
}

Status CachedSource::Extract(const ExtractOptions& options, ExtractSink& sink) {
  DBE_ASSIGN(const SourceFacts facts, Describe());
  ExtractOptions inward = options;
  if (only()) {
    inward.cached_only = true;
    inward.not_after = std::min(options.not_after.value_or(facts.end.location), facts.end.location);
  }
  if (is_local()) return behind_->Extract(inward, sink);
  DBE_ASSIGN(std::optional<FrameFileReader> extract, FindExtract(facts.end, inward));
  const auto will_do = [&] { return extract && (inward.not_after || extracts_.IsWorthReplaying(*extract)); };
  if (!will_do() && inward.cached_only) {
    const Location latest = inward.not_after.value_or(facts.end.location);
    return OutOfRange(
        "read = \"only\", and the cache has no extract at or before {} to clone from; run `dbenterprise cache {} "
        "--extract`{}",
        latest, base_name_,
        latest < facts.end.location ? ", which takes one of the present, and clone to a location after it" : "");
  }
  if (!will_do()) {
    // Only whole extracts are kept.
    if (!inward.datasets.empty()) return behind_->Extract(inward, sink);
    DBE_ASSIGN(File lock, extracts_.Lock(options.cancelled));
    DBE_ASSIGN(extract, FindExtract(facts.end, inward));
    if (!will_do()) {
      // An upstream cache would offer the same stale extract again. With upstream away, that one has to do.
      inward.fresh |= extract.has_value();
      if (!extract || behind_->Describe().ok()) return extracts_.TakeAndSend(std::move(lock), *behind_, inward, sink);
    }
  }
  return ExtractStore::Send(*extract, inward, sink);
}

StatusOr<pb::SequencePositions> CachedSource::Sequences(const Cancelled& cancelled) {
  return only() ? pb::SequencePositions() : behind_->Sequences(cancelled);
}

Status CachedSource::Acknowledge(const Identity& identity, const NamedReader& reader) {
  const StatusOr<bool> moved = NoteReaderAndRetain(folder_, config_.retention, reader);
  if (!moved.ok()) DBE_TRY(AwaitingMender(folder_, DamageMarks::kCatalogAndTip, CheckCatalog(folder_, identity)));
  if (!moved.ok() || !*moved) return moved.status();
  // This cache keeps what the reader needs. At a base it still counts as having read. Upstream knows of it only if it
  // was once served without the cache, and lets it go.
  NamedReader passed = reader;
  passed.holds = false;
  const Status status = behind_->Acknowledge(identity, passed);
  return is_local() ? status : Ok();
}

}  // namespace dbe
