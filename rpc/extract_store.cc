#include "rpc/extract_store.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <thread>

#include "audit/record.h"
#include "cache/seek_index.h"
#include "platform/log.h"

namespace dbe {
namespace {

// Replaying this much takes less time than asking the database at all.
constexpr uint64_t kNegligibleAuditBytes = 1 << 20;

// One thread writes an extract's file, and another may read it as it grows.
class ExtractSpool final : public ExtractSink {
 public:
  explicit ExtractSpool(const TrailFolder& folder) : folder_(folder) {}

  Status Begin(const Position& position, const LayoutList& layouts) override {
    pb::FileHeader header;
    position.To(header.mutable_begin());
    for (const LayoutPtr& layout : layouts) *header.add_layouts() = *layout;
    const Path temporary = folder_.path() / "extract.tmp";
    DBE_ASSIGN(builder_, FrameFileBuilder::Create(temporary, header));
    DBE_ASSIGN(reader_, FrameFileReader::Open(temporary));
    path_ = folder_.ExtractFile(position.location);
    Announce(std::nullopt);
    return Ok();
  }

  Status Add(const Frame& frame) override {
    DBE_TRY(builder_->Append(frame.bytes));
    Announce(std::nullopt);
    return Ok();
  }

  Status Fill(Source& upstream, const ExtractOptions& options) {
    Status status = upstream.Extract(options, *this);
    if (status.ok() && !builder_) status = DataLoss("upstream sent no extract");
    if (status.ok()) status = builder_->Append(FrameFileTrailer());
    if (status.ok()) status = builder_->Commit(path_);
    Announce(status);
    builder_.reset();
    return status;
  }

  // Waits until the file is longer than `offset`, and returns its size.
  StatusOr<uint64_t> AwaitBeyond(uint64_t offset) {
    std::unique_lock lock(mutex_);
    grown_.wait(lock, [&] { return size_ > offset || outcome_; });
    if (size_ <= offset) return outcome_.value_or(Ok()).ok() ? DataLoss("the extract is cut short") : *outcome_;
    return size_;
  }

  // Once the file has any size.
  FrameFileReader& reader() { return *reader_; }

 private:
  void Announce(const std::optional<Status>& outcome) {
    const std::lock_guard lock(mutex_);
    if (!outcome || outcome->ok()) size_ = builder_->size();
    outcome_ = outcome;
    grown_.notify_all();
  }

  const TrailFolder& folder_;
  Path path_;
  std::optional<FrameFileBuilder> builder_;
  std::optional<FrameFileReader> reader_;
  std::mutex mutex_;
  std::condition_variable grown_;
  uint64_t size_ = 0;              // Guarded by mutex_.
  std::optional<Status> outcome_;  // Guarded by mutex_.
};

// The client then begins again, with a new one.
Status RemovedIfDamaged(const FrameFileReader& extract, const Status& status) {
  if (!absl::IsDataLoss(status) || !Message(status).contains(extract.file().path().string())) return status;
  LogWarning("{}; removing it", Message(status));
  DBE_TRY(Remove(extract.file().path()));
  return Unavailable("the cached extract was damaged");
}

// One from before a table was made cannot give that table.
bool Suits(const LayoutList& layouts, const ExtractOptions& options) {
  const auto has = [&](const std::string& name) {
    return name.empty() || std::ranges::count(layouts, name, &Layout::dataset) > 0;
  };
  return (options.cached_only || std::ranges::all_of(options.datasets, has)) &&
         (!options.accepts || options.accepts(layouts));
}

}  // namespace

Status SendExtractFrames(FrameFileReader& file, const pb::FileHeader& extract, const ExtractOptions& options,
                         ExtractSink& sink, absl::FunctionRef<Status()> await) {
  const LayoutList layouts = options.Chosen(LayoutsOf(extract));
  const LayoutMap chosen = ById(layouts);
  DBE_TRY(sink.Begin(Position::From(extract.begin()), layouts));
  while (true) {
    DBE_TRY(await());
    DBE_ASSIGN(const Frame* frame, file.Next());
    if (frame == nullptr) return DataLoss("{} is cut short", file.file().path().string());
    const uint32_t id =
        frame->header.layout_ids().empty() ? frame->header.finished_layout_id() : frame->header.layout_ids(0);
    if (id == 0) return Ok();
    if (chosen.contains(id)) DBE_TRY(sink.Add(*frame));
  }
}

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
    if (extract.ok() && extract->begin().identity == identity && Suits(LayoutsOf(extract->header()), options)) {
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
  DBE_TRY(spool.Fill(upstream, options));
  return std::move(spool.reader());
}

Status ExtractStore::TakeAndSend(File lock, Source& upstream, const ExtractOptions& options, ExtractSink& sink) const {
  ExtractSpool spool(folder_);
  const std::jthread filler([&](const std::stop_token& stop) {
    ExtractOptions own = options;
    own.cancelled = [&] { return stop.stop_requested() || options.cancelled(); };
    spool.Fill(upstream, own).IgnoreError();  // The reader is told.
    lock = File();
  });
  DBE_ASSIGN(uint64_t size, spool.AwaitBeyond(0));
  FrameFileReader& extract = spool.reader();
  return SendExtractFrames(extract, extract.header(), options, sink, [&]() -> Status {
    if (extract.offset() < size) return Ok();
    DBE_ASSIGN(size, spool.AwaitBeyond(extract.offset()));
    extract.Seek(extract.offset());
    return Ok();
  });
}

Status ExtractStore::Send(FrameFileReader& extract, const ExtractOptions& options, ExtractSink& sink) {
  return RemovedIfDamaged(extract, SendExtractFrames(extract, extract.header(), options, sink, Ok));
}

}  // namespace dbe
