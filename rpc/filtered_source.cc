#include "rpc/filtered_source.h"

#include <algorithm>

#include "audit/frame_codec.h"
#include "rpc/filtered_extract.h"

namespace dbe {
namespace {

// A feed hands on what it has after this many frames, so that a filter that passes little still moves its client.
constexpr int kMostFramesMerged = 256;

class FilteredFeed final : public Feed {
 public:
  FilteredFeed(FeedPtr base, FilterRun run, Location from)
      : base_(std::move(base)), run_(std::move(run)), next_(from) {}

  StatusOr<const Frame*> Next() override {
    DBE_TRY(failure_);
    // Only the encoded frame is kept for each client.
    thread_local Batch decoded;
    Batch passed;
    passed.Reset(next_);
    for (int frames = 0; frames < kMostFramesMerged && !passed.full() && passed.end.afn == passed.begin.afn; ++frames) {
      const StatusOr<bool> taken = Take(decoded, passed);
      failure_ = taken.status();  // What came before a failure is handed on first.
      if (!taken.ok() || !*taken) break;
    }
    if (decoded.ByteSize() > 8 * kFullBatchBytes) decoded = Batch();
    if (passed.end == passed.begin) {
      std::string().swap(encoded_.storage);
      DBE_TRY(failure_);
      return nullptr;
    }
    DBE_TRY(EncodeFrame(passed, encoded_));
    next_ = passed.end;
    return &encoded_.frame;
  }

  bool caught_up() const override { return base_->caught_up(); }
  const LayoutMap& layouts() const override { return run_.layouts(); }
  std::string_view tier() const override { return base_->tier(); }

 private:
  StatusOr<bool> Take(Batch& decoded, Batch& passed) {
    DBE_ASSIGN(const Frame* frame, base_->Next());
    if (frame == nullptr) return false;
    DBE_TRY(DecodeFrame(*frame, base_->layouts(), decoded));
    if (passed.begin == passed.end) passed.Reset(std::max(passed.end, frame->begin()));
    DBE_TRY(run_.Apply(decoded, passed, frame->CountBefore(passed.end)));
    return true;
  }

  const FeedPtr base_;
  FilterRun run_;
  Location next_;
  OwnedFrame encoded_;
  Status failure_;
};

}  // namespace

SourcePtr FilteredSource::Wrap(SourcePtr base, FilterPtr filter, std::string reader_prefix) {
  if (filter->changes_nothing() && reader_prefix.empty()) return base;
  return std::make_shared<FilteredSource>(std::move(base), std::move(filter), std::move(reader_prefix));
}

StatusOr<Position> FilteredSource::Outward(StatusOr<Position> position) const {
  if (position.ok()) position->identity.filter += filter_->fingerprint();
  return position;
}

Identity FilteredSource::Inward(Identity identity) const {
  identity.filter.resize(identity.filter.size() - std::min(identity.filter.size(), filter_->fingerprint().size()));
  return identity;
}

StatusOr<LayoutList> FilteredSource::Project(Freshness freshness, bool base_has_before_images) {
  DBE_ASSIGN(const LayoutList current, base_->Layouts(freshness));
  StatusOr<LayoutList> projected = filter_->Project(current, base_has_before_images);
  // The filter may name a table or column that is newer than the cache.
  if (!projected.ok() && freshness == Freshness::kCached) return Project(Freshness::kLatest, base_has_before_images);
  return projected;
}

StatusOr<LayoutList> FilteredSource::BaseLayoutsAsOf(uint32_t id) {
  DBE_ASSIGN(LayoutList current, base_->Layouts(Freshness::kCached));
  if (std::ranges::any_of(current, [&](const LayoutPtr& layout) { return layout->id() >= id; })) return current;
  return base_->Layouts(Freshness::kLatest);
}

StatusOr<SourceFacts> FilteredSource::Describe() {
  DBE_ASSIGN(SourceFacts facts, base_->Describe());
  if (!filter_->rules().selects.empty()) DBE_TRY(Project(Freshness::kCached, facts.before_images).status());
  facts.end = *Outward(facts.end);
  if (!filter_->fingerprint().empty()) facts.audit_folder.clear();
  facts.before_images &= filter_->rules().keep_before_images;
  return facts;
}

StatusOr<Position> FilteredSource::Earliest() { return Outward(base_->Earliest()); }

StatusOr<LayoutList> FilteredSource::Layouts(Freshness freshness) {
  return Project(freshness, /*base_has_before_images=*/true);
}

StatusOr<Position> FilteredSource::Barrier(const Cancelled& cancelled) { return Outward(base_->Barrier(cancelled)); }

FeedPtr FilteredSource::Follow(const Position& from, Feed::Wake wake) {
  DBE_CHECK(!filter_->has_lookups(), "a source with lookups is served from its cache alone");
  FeedPtr base = base_->Follow({Inward(from.identity), from.location}, std::move(wake));
  if (filter_->changes_nothing()) return base;
  return std::make_unique<FilteredFeed>(
      std::move(base), FilterRun(filter_, std::bind_front(&FilteredSource::BaseLayoutsAsOf, this)), from.location);
}

Status FilteredSource::Extract(const ExtractOptions& options, ExtractSink& sink) {
  if (filter_->fingerprint().empty()) return base_->Extract(options, sink);
  DBE_TRY(Describe().status());
  ExtractOptions inward = options;
  inward.accepts = [&](const LayoutList& layouts) {
    return filter_->Project(layouts, /*base_has_before_images=*/true).ok();
  };
  LookupValues lookups(*filter_);
  if (filter_->has_lookups()) {
    // A whole extract is kept in the base's cache, from where the second pass reads the same one.
    inward.datasets.clear();
    DBE_TRY(base_->Extract(inward, lookups));
    inward.fresh = false;
    inward.not_after = lookups.position().location;
  }
  if (!options.datasets.empty()) {
    // What is asked for by name must not show whether it exists outside the filter, even by the time taken.
    DBE_ASSIGN(const LayoutList passed, Layouts(Freshness::kLatest));
    inward.datasets = {""};
    for (const LayoutPtr& layout : options.Chosen(passed)) inward.datasets.push_back(layout->dataset());
  }
  FilteredExtract filtered(filter_, /*whole=*/options.datasets.empty(), lookups, sink);
  return base_->Extract(inward, filtered);
}

// How far a table's sequence has come tells of rows that a filter holds back.
StatusOr<pb::SequencePositions> FilteredSource::Sequences(const Cancelled& cancelled) {
  DBE_ASSIGN(const pb::SequencePositions all, base_->Sequences(cancelled));
  DBE_ASSIGN(const LayoutList passed, Layouts(Freshness::kCached));
  pb::SequencePositions shown;
  for (const pb::SequencePositions::Entry& entry : all.entries()) {
    const auto layout = std::ranges::find(passed, entry.dataset(), &Layout::dataset);
    if (layout != passed.end() && (*layout)->filter().empty()) *shown.add_entries() = entry;
  }
  return shown;
}

Status FilteredSource::Acknowledge(const Identity& identity, const NamedReader& reader) {
  NamedReader renamed = reader;
  renamed.name = reader_prefix_ + reader.name;
  return base_->Acknowledge(Inward(identity), renamed);
}

}  // namespace dbe
