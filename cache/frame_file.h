// The container of audit files and extracts: a signature, a FileHeader record, then frames.
#pragma once

#include <string>

#include "audit/frame.h"
#include "cache/space_reserve.h"
#include "dbenterprise/v1/storage.pb.h"
#include "platform/file.h"

namespace dbe {

// The bytes that a file with this header starts with.
std::string FilePreamble(pb::FileHeader header);

// An empty frame, which ends an extract, so that one cut between frames is noticed.
std::string FrameFileTrailer();

class FrameFileReader {
 public:
  static StatusOr<FrameFileReader> Open(const Path& path);

  // The next frame, valid until the next call; null at the end of the file. Damage, a cut frame included, is
  // kDataLoss and leaves offset() at its start.
  StatusOr<const Frame*> Next();

  // Also drops what was read ahead, which a writer may since have replaced.
  void Seek(uint64_t offset);
  uint64_t offset() const { return offset_; }
  uint64_t first_frame_offset() const { return first_frame_offset_; }

  const pb::FileHeader& header() const { return header_; }
  Position begin() const { return Position::From(header_.begin()); }
  const File& file() const { return file_; }

 private:
  // At least `size` bytes from offset() on, or all that are left.
  StatusOr<std::string_view> Peek(size_t size);
  StatusOr<std::string_view> PeekRecord();
  Status Damaged(const Status& cause) const;

  File file_;
  pb::FileHeader header_;
  uint64_t first_frame_offset_ = 0;
  uint64_t offset_ = 0;
  std::string buffer_;
  size_t buffer_begin_ = 0;  // Where offset_ lies in buffer_.
  size_t buffer_end_ = 0;
  Frame frame_;
};

// Writes a whole file under a temporary name, which is removed unless Commit succeeds.
class FrameFileBuilder {
 public:
  static StatusOr<FrameFileBuilder> Create(const Path& temporary, const pb::FileHeader& header);
  FrameFileBuilder(FrameFileBuilder&&) = default;
  FrameFileBuilder& operator=(FrameFileBuilder&&) = default;
  ~FrameFileBuilder();

  Status Append(std::string_view frames);
  Status Sync() const { return file_.Sync(); }
  // Durable when it returns.
  Status Commit(const Path& path);
  uint64_t size() const { return size_; }

 private:
  FrameFileBuilder() = default;

  SpaceReserve reserve_;

  File file_;
  uint64_t size_ = 0;
};

}  // namespace dbe
