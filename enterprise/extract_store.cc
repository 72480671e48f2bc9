#include "enterprise/extract_store.h"

#include <algorithm>

#include "audit/record.h"
#include "cache/seek_index.h"

namespace dbe {
namespace {

// Replaying this much takes less time than asking the database at all.
constexpr uint64_t kNegligibleAuditBytes = 1 << 20;

class ExtractSpool final : public ExtractSink {
 public:
  explicit ExtractSpool(const TrailFolder& folder) : folder_(folder) {}

  Status Begin(const Position& position, const LayoutList& layouts) override {
    pb::FileHeader header;
    position.To(header.mutable_begin());
    for (const LayoutPtr& layout : layouts) *header.add_layouts() = *layout;
    path_ = folder_.ExtractFile(position.location);
    builder_ = FrameFileBuilder::Create(folder_.path() / "extract.tmp", header);
    return builder_.status();
  }

  Status Add(const Frame& frame) override { return builder_->Append(frame.bytes); }

  StatusOr<FrameFileReader> Finish() {
    DBE_TRY(builder_.status());
    DBE_TRY(builder_->Append(ExtractTrailer()));
    DBE_TRY(builder_->Commit(path_));
    return FrameFileReader::Open(path_);
  }

 private:
  // A frame without updates ends the file, so that one cut between frames is noticed.
  static std::string ExtractTrailer() {
    std::string trailer;
    AppendRecord(pb::FrameHeader(), {}, trailer);
    return trailer;
  }

  const TrailFolder& folder_;
  Path path_;
  StatusOr<FrameFileBuilder> builder_ = DataLoss("upstream sent no extract");
};

}  // namespace

LayoutList LayoutsOf(const pb::FileHeader& header) {
  LayoutList layouts;
  for (const Layout& layout : header.layouts()) layouts.push_back(Share(layout));
  return layouts;
}

StatusOr<std::optional<FrameFileReader>> ExtractStore::Find(const Identity& identity, uint32_t first_afn,
                                                            const ExtractOptions& options) const {
  DBE_ASSIGN(std::vector<Location> locations, folder_.ListExtracts());
  std::ranges::reverse(locations);
  for (const Location location : locations) {
    if (location.afn < first_afn || location.IsPast(options.not_after.value_or(location))) continue;
    StatusOr<FrameFileReader> extract = FrameFileReader::Open(folder_.ExtractFile(location));
    if (extract.ok() && extract->begin().identity == identity &&
        (!options.accepts || options.accepts(LayoutsOf(extract->header())))) {
      return *std::move(extract);
    }
  }
  return std::nullopt;
}

bool ExtractStore::IsWorthReplaying(const FrameFileReader& extract) const {
  const Location location = extract.begin().location;
  uint64_t audit_bytes = folder_.AuditBytes(location.afn).value_or(0);
  if (StatusOr<FrameFileReader> first = FrameFileReader::Open(folder_.AuditFile(location.afn)); first.ok()) {
    SeekNear(folder_.IndexFile(location.afn), location, *first);
    audit_bytes -= std::min(audit_bytes, first->offset());
  }
  return audit_bytes <= std::max(extract.file().Size().value_or(0), kNegligibleAuditBytes);
}

StatusOr<File> ExtractStore::Lock(const Cancelled& cancelled) const {
  while (true) {
    StatusOr<File> lock = LockFile(folder_.path() / "extract.lock", absl::Milliseconds(100));
    if (!absl::IsAborted(lock.status())) return lock;
    if (cancelled()) return absl::CancelledError("interrupted");
  }
}

StatusOr<FrameFileReader> ExtractStore::Take(Source& upstream, const ExtractOptions& options) const {
  ExtractSpool spool(folder_);
  DBE_TRY(upstream.Extract(options, spool));
  return spool.Finish();
}

Status ExtractStore::Send(FrameFileReader& extract, ExtractSink& sink) {
  DBE_TRY(sink.Begin(extract.begin(), LayoutsOf(extract.header())));
  while (true) {
    StatusOr<const Frame*> frame = extract.Next();
    if (frame.ok() && *frame == nullptr) frame = DataLoss("{} is cut short", extract.file().path().string());
    // The next clone then takes a new one.
    if (absl::IsDataLoss(frame.status())) Remove(extract.file().path()).IgnoreError();
    DBE_TRY(frame.status());
    if ((*frame)->header.update_count() == 0) return Ok();
    DBE_TRY(sink.Add(**frame));
  }
}

}  // namespace dbe
