#include "host/trail_source.h"

#include "audit/frame_codec.h"
#include "cache/retention.h"
#include "host/capture_loop.h"
#include "rpc/extract_store.h"
#include "rpc/trail_feed.h"

namespace dbe {
namespace {

class EndsFeed final : public Feed {
 public:
  EndsFeed(const TrailSource& source, const TrailFolder& folder, const Position& from, Wake wake)
      : source_(source), watch_(folder.TipFile(), std::move(wake)), told_(from) {}

  StatusOr<const Frame*> Next() override {
    watch_.Renew();
    DBE_ASSIGN(const Position end, source_.End());
    if (end.identity != told_.identity) return Unavailable("the audit is being started anew");
    if (end.location <= told_.location) return nullptr;
    DBE_TRY(EncodeFrame({.begin = std::exchange(told_, end).location, .end = end.location}, encoded_));
    return &encoded_.frame;
  }
  bool caught_up() const override { return true; }
  const LayoutMap& layouts() const override { return no_layouts_; }
  std::string_view tier() const override { return "host's disk"; }

 private:
  const TrailSource& source_;
  FileWatch watch_;
  Position told_;
  OwnedFrame encoded_;
  const LayoutMap no_layouts_;
};

}  // namespace

StatusOr<Tip> TrailSource::ReadTip() const {
  DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
  if (tip) return *tip;
  if (config_.is_mirror)
    return Unavailable("{} holds no mirror yet; `dbenterprise mirror` makes one", folder_.path().string());
  return folder_.Earliest().ok() ? Unavailable("the audit is being recovered") : NotPrepared(config_.name);
}

StatusOr<Position> TrailSource::Offered(const Position& end) const {
  if (config_.read_active_audit) return end;
  DBE_ASSIGN(const FrameFileReader open_file, FrameFileReader::Open(folder_.AuditFile(end.location.afn)));
  return open_file.begin();
}

StatusOr<Position> TrailSource::Earliest() {
  DBE_TRY(ReadTip().status());
  return folder_.Earliest();
}

StatusOr<LayoutList> TrailSource::Layouts(Freshness freshness) {
  DBE_ASSIGN(const Tip tip, ReadTip());
  DBE_ASSIGN(const Catalog catalog, Catalog::OpenFor(folder_, tip.end.identity));
  if (freshness != Freshness::kFormerToo) return catalog.CurrentLayouts(tip.end.identity);
  DBE_ASSIGN(const LayoutMap all, catalog.AllLayouts(tip.end.identity));
  return ListOf(all);
}

FeedPtr TrailSource::Follow(const Position& from, Feed::Wake wake) {
  auto feed = std::make_unique<TrailFeed>(folder_, from, "host", std::move(wake));
  if (!config_.read_active_audit) feed->reader().ReadClosedFilesOnly();
  feed->FailIfStartedAnew();
  return feed;
}

Status TrailSource::Acknowledge(const Identity& /*identity*/, const NamedReader& reader) {
  return NoteReaderAndRetain(folder_, config_.retention, reader).status();
}

StatusOr<Position> TrailSource::End() const {
  DBE_ASSIGN(const Tip tip, ReadTip());
  return Offered(tip.end);
}

StatusOr<SourceFacts> TrailSource::Describe() {
  DBE_ASSIGN(const Position end, End());
  // A client that is ahead of a mirror waits for it, as long as it is still being written.
  return SourceFacts{.end = end,
                     .held_back = !config_.read_active_audit || (config_.is_mirror && folder_.HasWriter()),
                     .audit_folder = folder_.path().string()};
}

StatusOr<Position> TrailSource::Barrier(const Cancelled& /*cancelled*/) { return End(); }

FeedPtr TrailSource::FollowEnds(const Position& from, Feed::Wake wake) {
  return std::make_unique<EndsFeed>(*this, folder_, from, std::move(wake));
}

Status TrailSource::Extract(const ExtractOptions& options, ExtractSink& sink) {
  DBE_ASSIGN(const Position earliest, Earliest());
  DBE_ASSIGN(const Position end, End());
  ExtractOptions kept = options;
  kept.not_after = std::min(options.not_after.value_or(end.location), end.location);
  DBE_ASSIGN(std::optional<FrameFileReader> extract,
             ExtractStore(folder_).Find(end.identity, earliest.location.afn, kept));
  if (!extract)
    return Refused("there is no database to clone from here, and no extract; {}",
                   config_.is_mirror ? "`dbenterprise mirror --extract` takes one while the first host runs"
                                     : "start the host first");
  return ExtractStore::Send(*extract, kept, sink);
}

StatusOr<pb::SequencePositions> TrailSource::Sequences(const Cancelled& /*cancelled*/) {
  return pb::SequencePositions();
}

}  // namespace dbe
