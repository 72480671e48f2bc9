#include "enterprise/cache_sink.h"

#include <algorithm>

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
  std::unique_ptr<CacheSink> sink(new CacheSink(std::move(writer), filter, current));
  if (filter->has_lookups()) {
    DBE_ASSIGN(sink->lookups_, LookupRun::Open(folder.path(), std::move(filter), std::move(current)));
  }
  return sink;
}

bool CacheSink::Follows(const Identity& identity) const {
  if (lookups_ && (!lookups_->position() || lookups_->position()->identity != identity || end() > pending_.end ||
                   end() < writer_->folder().Earliest().value_or(Position()).location))
    return false;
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

Status CacheSink::StartFrom(absl::FunctionRef<Status(ExtractSink&)> extract) {
  DBE_TRY(extract(*lookups_));
  DBE_TRY(Start(lookups_->position().value_or(Position())));
  return lookups_->Commit();
}

Status CacheSink::Pass(const Batch& batch, uint32_t skip) {
  DBE_TRY(run_.Apply(batch, pending_, skip));
  return pending_.full() || batch.end.afn > batch.begin.afn || filter_->changes_nothing() ? WritePending() : Ok();
}

Status CacheSink::Sync() {
  if (lookups_) DBE_TRY(Publish(absl::Now(), /*all=*/true).status());
  DBE_TRY(writer_->Sync());
  return lookups_ && end() <= writer_->synced() ? lookups_->Commit() : Ok();
}

Status CacheSink::Take(SharedFrame& shared) {
  const Frame& frame = shared.frame();
  if (frame.begin() > end() || frame.end() <= end()) return Ok();
  if (filter_->changes_nothing() && frame.begin() == writer_->end()) {
    pending_.Reset(frame.end());
    return writer_->Append(frame, shared.layouts());
  }
  DBE_ASSIGN(const Batch* batch, shared.Decoded());
  if (!lookups_) return Pass(*batch, frame.CountBefore(end()));
  return lookups_->Apply(*batch, [&](const Batch& answered) {
    const auto is_cached = [&](const Update& update) { return answered.LocationOf(update) < pending_.end; };
    return answered.end <= pending_.end
               ? Ok()
               : Pass(answered, static_cast<uint32_t>(std::ranges::count_if(answered.updates, is_cached)));
  });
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
  if (lookups_) DBE_TRY(lookups_->RollBack());
  DBE_TRY(writer_->RollBack());
  pending_ = Batch();
  pending_.Reset(writer_->end());
  return Ok();
}

Status CacheSink::Finish() {
  if (writer_->started()) DBE_TRY(Sync());
  DBE_TRY(Rewind());
  return writer_->Finish();
}

}  // namespace dbe
