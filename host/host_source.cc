#include "host/host_source.h"

#include "host/extractor.h"
#include "rpc/trail_feed.h"

namespace dbe {

StatusOr<Tip> HostSource::ReadTip() const {
  DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
  if (tip) return *tip;
  return folder_.Earliest().ok() ? Unavailable("the audit is being recovered") : NotPrepared(config_.name);
}

StatusOr<Position> HostSource::Offered(const Position& end) const {
  if (config_.read_active_audit) return end;
  DBE_ASSIGN(const FrameFileReader open_file, FrameFileReader::Open(folder_.AuditFile(end.location.afn)));
  return open_file.begin();
}

StatusOr<SourceFacts> HostSource::Describe() {
  DBE_ASSIGN(const Tip tip, ReadTip());
  DBE_ASSIGN(const Position end, Offered(tip.end));
  return SourceFacts{.end = end, .held_back = !config_.read_active_audit};
}

StatusOr<Position> HostSource::Earliest() {
  DBE_TRY(ReadTip().status());
  return folder_.Earliest();
}

StatusOr<LayoutList> HostSource::Layouts(Freshness /*freshness*/) {
  DBE_ASSIGN(const Tip tip, ReadTip());
  DBE_ASSIGN(const Catalog catalog, Catalog::OpenFor(folder_, tip.end.identity));
  return catalog.CurrentLayouts(tip.end.identity);
}

StatusOr<Position> HostSource::Barrier(const Cancelled& cancelled) {
  DBE_ASSIGN(const Position end, loop_.Barrier(cancelled));
  return Offered(end);
}

FeedPtr HostSource::Follow(const Position& from, Feed::Wake wake) {
  auto feed = std::make_unique<TrailFeed>(folder_, from, "host", std::move(wake));
  if (!config_.read_active_audit) feed->reader().ReadClosedFilesOnly();
  feed->FailIfStartedAnew();
  return feed;
}

Status HostSource::Extract(const ExtractOptions& options, ExtractSink& sink) {
  DBE_ASSIGN(const Extraction extraction, loop_.OpenExtraction(options));
  return SendExtraction(extraction, options.cancelled, sink);
}

StatusOr<pb::SequencePositions> HostSource::Sequences(const Cancelled& /*cancelled*/) {
  DBE_ASSIGN(const LayoutList layouts, Layouts(Freshness::kLatest));
  return loop_.engine().Sequences(layouts);
}

Status HostSource::Acknowledge(const Identity& /*identity*/, const NamedReader& reader) {
  return NoteReaderAndRetain(folder_, config_.retention, reader).status();
}

}  // namespace dbe
