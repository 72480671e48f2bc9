#include "cache/frame_file.h"

#include <algorithm>
#include <cstring>

#include "audit/layout.h"
#include "audit/record.h"

namespace dbe {
namespace {

constexpr std::string_view kSignature = "DBEAUDT";
constexpr char kFormatVersion = 1;
// Reading ahead starts small, for the many readers that take a few live frames at a time.
constexpr size_t kLeastReadAhead = 8 << 10;
constexpr size_t kMostReadAhead = 512 << 10;

}  // namespace

std::string FilePreamble(pb::FileHeader header) {
  header.set_version(kFormatVersion);
  std::string preamble(kSignature);
  preamble += kFormatVersion;
  AppendRecord(header, {}, preamble);
  return preamble;
}

std::string FrameFileTrailer() {
  std::string trailer;
  AppendRecord(pb::FrameHeader(), {}, trailer);
  return trailer;
}

StatusOr<FrameFileReader> FrameFileReader::Open(const Path& path) {
  FrameFileReader reader;
  DBE_ASSIGN(reader.file_, File::Open(path, File::Mode::kRead));
  DBE_ASSIGN(const std::string_view start, reader.Peek(kSignature.size() + 1));
  if (!start.starts_with(kSignature) || start.size() == kSignature.size()) {
    return DataLoss("{} is not an audit file, an extract or an export", path.string());
  }
  const uint32_t version = static_cast<uint8_t>(start[kSignature.size()]);
  reader.offset_ = reader.buffer_begin_ = kSignature.size() + 1;
  DBE_ASSIGN(const std::string_view bytes, reader.PeekRecord());
  const StatusOr<Record> record = ParseRecord(bytes, reader.header_);
  if (!record.ok()) return reader.Damaged(record.status());
  if (reader.header_.version() != version) return DataLoss("{}: its format version is damaged", path.string());
  if (version != kFormatVersion)
    return Refused("{} has format version {}; this program reads version {}", path.string(), version,
                   int{kFormatVersion});
  for (const Layout& layout : reader.header_.layouts()) DBE_TRY(Within(path.string(), CheckLayout(layout)));
  reader.first_frame_offset_ = reader.offset_ + record->bytes.size();
  reader.Seek(reader.first_frame_offset_);
  return reader;
}

Status FrameFileReader::Damaged(const Status& cause) const {
  return DataLoss("{}: {} at byte {}", file_.path().string(), Message(cause), offset_);
}

StatusOr<std::string_view> FrameFileReader::Peek(size_t size) {
  if (const size_t held = buffer_end_ - buffer_begin_; held < size) {
    const size_t ahead = std::clamp(2 * buffer_end_, kLeastReadAhead, kMostReadAhead);
    std::memmove(buffer_.data(), buffer_.data() + buffer_begin_, held);
    const size_t wanted = std::max(size, ahead);
    if (buffer_.size() < wanted || buffer_.size() > 8 * wanted) {
      buffer_.resize(wanted);
      buffer_.shrink_to_fit();
    }
    buffer_begin_ = 0;
    buffer_end_ = held;
    DBE_ASSIGN(const size_t got, file_.ReadAt(offset_ + held, buffer_.data() + held, wanted - held));
    buffer_end_ += got;
  }
  return std::string_view(buffer_).substr(buffer_begin_, buffer_end_ - buffer_begin_);
}

StatusOr<std::string_view> FrameFileReader::PeekRecord() {
  DBE_ASSIGN(const std::string_view start, Peek(kRecordPrefixBytes));
  if (start.empty()) return start;
  const StatusOr<size_t> size = RecordSize(start);
  if (!size.ok()) return Damaged(size.status());
  return Peek(*size);
}

StatusOr<const Frame*> FrameFileReader::Next() {
  DBE_ASSIGN(const std::string_view bytes, PeekRecord());
  if (bytes.empty()) return nullptr;
  if (const Status status = frame_.Parse(bytes); !status.ok()) return Damaged(status);
  offset_ += frame_.bytes.size();
  buffer_begin_ += frame_.bytes.size();
  return &frame_;
}

void FrameFileReader::Seek(uint64_t offset) {
  offset_ = offset;
  buffer_begin_ = buffer_end_ = 0;
  if (buffer_.size() > kLeastReadAhead) std::string().swap(buffer_);
}

StatusOr<FrameFileBuilder> FrameFileBuilder::Create(const Path& temporary, const pb::FileHeader& header) {
  FrameFileBuilder builder;
  DBE_ASSIGN(builder.file_, File::Open(temporary, File::Mode::kReplace));
  DBE_TRY(builder.Append(FilePreamble(header)));
  return builder;
}

FrameFileBuilder::~FrameFileBuilder() {
  if (file_.is_open()) Remove(file_.path()).IgnoreError();
}

Status FrameFileBuilder::Append(std::string_view frames) {
  DBE_TRY(reserve_.Take(file_.path(), frames.size()));
  DBE_TRY(file_.WriteAt(size_, frames));
  size_ += frames.size();
  return Ok();
}

Status FrameFileBuilder::Commit(const Path& path) {
  DBE_TRY(file_.Sync());
  DBE_TRY(Rename(file_.path(), path));
  file_ = File();
  return Ok();
}

}  // namespace dbe
