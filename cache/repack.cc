#include "cache/repack.h"

#include "audit/frame_codec.h"
#include "platform/system.h"

namespace dbe {
namespace {

// A small frame costs a reader about as much as this many bytes of large ones.
constexpr uint64_t kSmallFrameCostBytes = 4096;

bool IsSmall(const Frame& frame) {
  return frame.header.update_count() < kFullBatchUpdates / 4 &&
         std::max<size_t>(frame.header.plain_body_size(), frame.body.size()) < kFullBatchBytes / 16;
}

}  // namespace

void RepackGauge::Note(const Frame& frame) { small_frames_ += IsSmall(frame) ? 1 : 0; }

bool RepackGauge::WorthItLive(uint64_t file_bytes) const {
  return small_frames_ >= 1024 && small_frames_ * kSmallFrameCostBytes >= file_bytes / 2;
}

bool RepackGauge::WorthItAtRest(uint64_t file_bytes) const {
  return small_frames_ >= 64 && small_frames_ * kSmallFrameCostBytes >= file_bytes / 8;
}

Repack::Repack(const TrailFolder& folder, uint32_t afn, uint64_t size, LayoutMap layouts)
    : folder_(folder), afn_(afn), merging_(std::async(std::launch::async, [this, size, layouts = std::move(layouts)] {
        return Merge(size, layouts);
      })) {}

Repack::~Repack() { stop_.request_stop(); }

bool Repack::ready() const { return merging_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

Status Repack::Write(const Frame& frame) {
  index_.Note(frame.begin(), output_->size());
  DBE_TRY(output_->Append(frame.bytes));
  size_ = output_->size();
  return Ok();
}

Status Repack::WriteMerged() {
  if (merged_.begin == merged_.end) return Ok();
  OwnedFrame encoded;
  DBE_TRY(EncodeFrame(merged_, encoded));
  merged_.Reset(merged_.end);
  return Write(encoded.frame);
}

Status Repack::Merge(uint64_t size, const LayoutMap& layouts) {
  DBE_ASSIGN(input_, FrameFileReader::Open(folder_.AuditFile(afn_)));
  pb::FileHeader header = input_->header();
  header.set_file_id(RandomWord());
  DBE_ASSIGN(output_, FrameFileBuilder::Create(Workspace(folder_), header));
  index_ = SeekIndexBuilder(header.file_id());
  merged_.Reset(input_->begin().location);
  Batch decoded;
  while (input_->offset() < size) {
    if (stop_.stop_requested()) return absl::CancelledError();
    DBE_ASSIGN(const Frame* frame, input_->Next());
    if (frame == nullptr) return DataLoss("{} is cut short", folder_.AuditFile(afn_).string());
    if (IsSmall(*frame)) {
      DBE_TRY(DecodeFrame(*frame, layouts, decoded));
      merged_.Append(decoded);
      if (merged_.full()) DBE_TRY(WriteMerged());
    } else {
      DBE_TRY(WriteMerged());
      DBE_TRY(Write(*frame));
      merged_.Reset(frame->end());
    }
  }
  DBE_TRY(WriteMerged());
  return output_->Sync();
}

Status Repack::CopyRest() {
  DBE_TRY(merging_.get());
  input_->Seek(input_->offset());
  while (true) {
    DBE_ASSIGN(const Frame* frame, input_->Next());
    if (frame == nullptr) return Ok();
    gauge_.Note(*frame);
    DBE_TRY(Write(*frame));
  }
}

Status Repack::Install() {
  DBE_TRY(output_->Commit(folder_.AuditFile(afn_)));
  return index_.Save(folder_.IndexFile(afn_));
}

}  // namespace dbe
