#include "host/host_source.h"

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
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder_));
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
  DBE_ASSIGN(const CaptureLoop::Extraction extraction, loop_.OpenExtraction(options.cancelled));
  const Location location = extraction.position.location;
  DBE_TRY(sink.Begin(extraction.position, extraction.layouts));
  Batch batch;
  batch.Reset(location);
  size_t batch_bytes = 0;
  OwnedFrame encoded;
  const auto send = [&]() -> Status {
    if (batch.updates.empty()) return Ok();
    if (options.cancelled()) return absl::CancelledError("interrupted");
    DBE_TRY(EncodeFrame(batch, encoded));
    batch.Reset(location);
    batch_bytes = 0;
    return sink.Add(encoded.frame);
  };
  for (const LayoutPtr& layout : extraction.layouts) {
    DBE_TRY(extraction.snapshot->Read(*layout, [&](size_t bytes) -> StatusOr<Images*> {
      if (batch.updates.size() >= kFullBatchUpdates || batch_bytes >= kFullBatchBytes) DBE_TRY(send());
      const uint32_t index = batch.ImagesFor(layout);
      batch.updates.push_back({location.absn, location.index, index, batch.images[index].rows++, UpdateType::kExtract});
      batch_bytes += bytes;
      return &batch.images[index];
    }));
    DBE_TRY(send());
  }
  return Ok();
}

Status HostSource::Acknowledge(const Identity& /*identity*/, const NamedReader& reader) {
  return NoteReaderAndRetain(folder_, config_.retention, reader);
}

}  // namespace dbe
