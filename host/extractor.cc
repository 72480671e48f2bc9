#include "host/extractor.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

namespace dbe {
namespace {

constexpr size_t kMostReaders = 4;

class Extractor {
 public:
  Extractor(const Extraction& extraction, const Cancelled& cancelled, ExtractSink& sink)
      : location_(extraction.position.location), cancelled_(cancelled), sink_(sink) {
    for (const LayoutPtr& layout : extraction.layouts) {
      tables_.emplace_back(extraction.snapshot->EstimateRows(*layout), layout);
      estimated_rows_ += tables_.back().first;
    }
    // A clone that is interrupted then has as many tables as it can.
    std::ranges::stable_sort(tables_, {}, [](const auto& table) { return table.first; });
  }

  void Work(Snapshot& snapshot) {
    for (size_t next = next_table_++; next < tables_.size(); next = next_table_++) {
      const Status status = ReadTable(snapshot, tables_[next].second);
      const std::lock_guard lock(mutex_);
      outcome_.Update(absl::IsAborted(status) ? Unavailable("{}", Message(status)) : status);
      if (!outcome_.ok()) return;
    }
  }

  // After all work.
  const Status& outcome() const { return outcome_; }

 private:
  Status ReadTable(Snapshot& snapshot, const LayoutPtr& layout) {
    Batch batch;
    batch.Reset(location_);
    size_t batch_bytes = 0;
    DBE_TRY(snapshot.Read(*layout, [&](size_t bytes) -> StatusOr<Images*> {
      if (batch.updates.size() >= kFullBatchUpdates || batch_bytes >= kFullBatchBytes) {
        DBE_TRY(Send(batch));
        batch_bytes = 0;
      }
      Images& images = batch.images[batch.ImagesFor(layout)];
      batch.updates.push_back({location_.absn, location_.index, 0, images.rows++, UpdateType::kExtract});
      batch_bytes += bytes;
      return &images;
    }));
    if (!batch.updates.empty()) DBE_TRY(Send(batch));
    batch.finished_layout_id = layout->id();
    return Send(batch);
  }

  Status Send(Batch& batch) {
    const uint64_t rows = rows_ += batch.updates.size();
    batch.percent_done =
        static_cast<uint32_t>(std::min<uint64_t>(100 * rows / std::max<uint64_t>(estimated_rows_, 1), 100));
    thread_local OwnedFrame encoded;
    DBE_TRY(EncodeFrame(batch, encoded));
    batch.Reset(location_);
    const std::lock_guard lock(mutex_);
    DBE_TRY(outcome_);
    return cancelled_() ? absl::CancelledError("interrupted") : sink_.Add(encoded.frame);
  }

  const Location location_;
  const Cancelled& cancelled_;
  std::vector<std::pair<uint64_t, LayoutPtr>> tables_;  // With their estimated rows.
  uint64_t estimated_rows_ = 0;
  std::atomic<size_t> next_table_ = 0;
  std::atomic<uint64_t> rows_ = 0;
  std::mutex mutex_;
  ExtractSink& sink_;  // Guarded by mutex_.
  Status outcome_;     // Guarded by mutex_.
};

}  // namespace

Status SendExtraction(const Extraction& extraction, const Cancelled& cancelled, ExtractSink& sink) {
  std::vector<std::unique_ptr<Snapshot>> forks;
  while (forks.size() + 1 < std::min(kMostReaders, extraction.layouts.size())) {
    std::unique_ptr<Snapshot> fork = extraction.snapshot->Fork();
    if (!fork) break;
    forks.push_back(std::move(fork));
  }
  Extractor extractor(extraction, cancelled, sink);
  DBE_TRY(sink.Begin(extraction.position, extraction.layouts));
  std::vector<std::jthread> threads;
  threads.reserve(forks.size());
  for (const std::unique_ptr<Snapshot>& fork : forks) threads.emplace_back([&] { extractor.Work(*fork); });
  extractor.Work(*extraction.snapshot);
  threads.clear();
  return extractor.outcome();
}

}  // namespace dbe
