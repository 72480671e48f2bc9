#include "enterprise/cache_sink.h"

#include <absl/time/clock.h>

namespace dbe {
namespace {

// Keeps hundreds of quiet filters from each writing a frame for every transaction of a busy base.
constexpr absl::Duration kEmptyFrameInterval = absl::Milliseconds(100);

}  // namespace

StatusOr<const Batch*> SharedFrame::Decoded() {
  if (!decoded_) {
    if (batch_.ByteSize() > 8 * kFullBatchBytes) batch_ = Batch();
    DBE_TRY(DecodeFrame(*frame_, *layouts_, batch_));
  }
  decoded_ = true;
  return &batch_;
}

CacheSink::CacheSink(std::unique_ptr<TrailWriter> writer, FilterPtr filter, FilterRun::CurrentLayouts current)
    : writer_(std::move(writer)), filter_(std::move(filter)), current_(std::move(current)), run_(filter_, current_) {
  pending_.Reset(writer_->end());
}

StatusOr<std::unique_ptr<CacheSink>> CacheSink::Open(const TrailFolder& folder, FilterPtr filter,
                                                     FilterRun::CurrentLayouts current) {
  DBE_ASSIGN(std::unique_ptr<TrailWriter> writer,
             TrailWriter::Open(folder, TrailWriter::Repacking::kWhenWorthwhile, absl::Seconds(1)));
  return std::unique_ptr<CacheSink>(new CacheSink(std::move(writer), std::move(filter), std::move(current)));
}

bool CacheSink::Follows(const Identity& identity) const {
  return writer_->started() &&
         writer_->identity() == Identity{identity.lineage, identity.filter + filter_->fingerprint()};
}

Status CacheSink::Start(Position begin) {
  begin.identity.filter += filter_->fingerprint();
  pending_ = Batch();
  pending_.Reset(begin.location);
  run_ = FilterRun(filter_, current_);
  return writer_->Start(begin, LabelFor(writer_->folder().path().filename().string(), /*is_cache=*/true));
}

Status CacheSink::Take(SharedFrame& shared) {
  const Frame& frame = shared.frame();
  if (frame.begin() > end() || frame.end() <= end()) return Ok();
  if (filter_->changes_nothing() && frame.begin() == writer_->end()) {
    pending_.Reset(frame.end());
    return writer_->Append(frame, shared.layouts());
  }
  DBE_ASSIGN(const Batch* batch, shared.Decoded());
  DBE_TRY(run_.Apply(*batch, pending_, frame.CountBefore(end())));
  return pending_.full() || frame.closes_file() || filter_->changes_nothing() ? WritePending() : Ok();
}

Status CacheSink::WritePending() {
  thread_local OwnedFrame encoded;
  DBE_TRY(EncodeFrame(pending_, encoded));
  pending_.Reset(pending_.end);
  return writer_->Append(encoded.frame, run_.layouts());
}

StatusOr<absl::Time> CacheSink::Publish(absl::Time now, bool all) {
  absl::Time next = absl::InfiniteFuture();
  // Nothing inside a transaction could be published anyway.
  if (pending_.begin != pending_.end && !pending_.open) {
    if (all || !pending_.transactions.empty() || now >= last_write_ + kEmptyFrameInterval) {
      DBE_TRY(WritePending());
      last_write_ = now;
    } else {
      next = last_write_ + kEmptyFrameInterval;
    }
  }
  DBE_TRY(writer_->Publish());
  return next;
}

Status CacheSink::Rewind() {
  if (!writer_->started()) return Ok();
  DBE_TRY(Publish(absl::Now(), /*all=*/true).status());
  DBE_TRY(writer_->RollBack());
  pending_ = Batch();
  pending_.Reset(writer_->end());
  return Ok();
}

Status CacheSink::Finish() {
  DBE_TRY(Rewind());
  return writer_->Finish();
}

}  // namespace dbe
