#include "host/files/kept_rows.h"

#include <algorithm>

namespace dbe {

StatusOr<KeptRowsWriter> KeptRowsWriter::Open(const Path& path, uint64_t size) {
  KeptRowsWriter writer;
  DBE_ASSIGN(writer.file_, File::Open(path, File::Mode::kWrite));
  DBE_TRY(writer.file_.Truncate(writer.size_ = size));
  if (size == 0) DBE_TRY(writer.Write(FilePreamble({})));
  return writer;
}

Status KeptRowsWriter::Write(std::string_view bytes) {
  DBE_TRY(reserve_.Take(file_.path(), bytes.size()));
  return file_.WriteAt(std::exchange(size_, size_ + bytes.size()), bytes);
}

Status KeptRowsWriter::Add(const Batch& batch) {
  if (batch.updates.empty()) return Ok();
  thread_local OwnedFrame encoded;
  DBE_TRY(EncodeFrame(batch, encoded));
  return Write(encoded.storage);
}

StatusOr<uint64_t> KeptRowsWriter::Sync() const {
  DBE_TRY(file_.Sync());
  return size_;
}

StatusOr<KeptRowsReader> KeptRowsReader::Open(const Path& path, const RecordPlan& plan, uint64_t begin, uint64_t end) {
  KeptRowsReader reader;
  if (end == 0) return reader;
  DBE_ASSIGN(reader.file_, FrameFileReader::Open(path));
  for (const RecordTable& table : plan.tables) reader.layouts_[table.layout->id()] = table.layout;
  reader.begin_ = std::max(begin, reader.file_->first_frame_offset());
  reader.end_ = end;
  reader.Rewind();
  return reader;
}

void KeptRowsReader::Rewind() {
  if (file_) file_->Seek(begin_);
  batch_.updates.clear();
}

StatusOr<bool> KeptRowsReader::Next() {
  if (++update_ < batch_.updates.size()) return true;
  if (!file_ || file_->offset() >= end_) return false;
  DBE_ASSIGN(const Frame* frame, file_->Next());
  if (frame == nullptr) return DataLoss("{} is cut short", file_->file().path().string());
  DBE_TRY(DecodeFrame(*frame, layouts_, batch_));
  update_ = 0;
  row_bytes_ = batch_.ByteSize() / std::max<size_t>(batch_.updates.size(), 1);
  return !batch_.updates.empty();
}

}  // namespace dbe
