#include "cache/seek_index.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace dbe {
namespace {

constexpr uint64_t kBytesBetweenEntries = 64 << 10;

struct Entry {
  uint64_t file_id;
  uint64_t absn;
  uint64_t index;
  uint64_t offset;
};

}  // namespace

void SeekIndexBuilder::Note(Location begin, uint64_t offset) {
  if (offset < last_offset_ + kBytesBetweenEntries) return;
  last_offset_ = offset;
  const Entry entry = {file_id_, begin.absn, begin.index, offset};
  entries_.append(reinterpret_cast<const char*>(&entry), sizeof entry);
}

void SeekIndexBuilder::Trim(uint64_t offset) {
  while (last_offset_ >= offset && !entries_.empty()) {
    entries_.resize(entries_.size() - sizeof(Entry));
    Entry last = {};
    if (!entries_.empty()) std::memcpy(&last, &entries_[entries_.size() - sizeof last], sizeof last);
    last_offset_ = last.offset;
    saved_bytes_ = 0;
  }
}

Status SeekIndexBuilder::Save(const Path& path) {
  if (saved_bytes_ == entries_.size()) return Ok();
  DBE_ASSIGN(const File file, File::Open(path, saved_bytes_ == 0 ? File::Mode::kReplace : File::Mode::kWrite));
  DBE_TRY(file.WriteAt(saved_bytes_, std::string_view(entries_).substr(saved_bytes_)));
  saved_bytes_ = entries_.size();
  return Ok();
}

void SeekNear(const Path& index, Location location, FrameFileReader& reader) {
  const std::string stored = ReadFile(index).value_or("");
  uint64_t offset = reader.first_frame_offset();
  Location begin;
  for (size_t at = 0; at + sizeof(Entry) <= stored.size(); at += sizeof(Entry)) {
    Entry entry = {};
    std::memcpy(&entry, &stored[at], sizeof entry);
    const Location noted = {location.afn, entry.absn, static_cast<uint32_t>(entry.index)};
    if (entry.file_id != reader.header().file_id() || noted > location) break;
    offset = entry.offset;
    begin = noted;
  }
  if (offset != reader.first_frame_offset()) {
    reader.Seek(offset);
    const StatusOr<const Frame*> frame = reader.Next();
    if (!frame.ok() || *frame == nullptr || (*frame)->begin() != begin) offset = reader.first_frame_offset();
  }
  reader.Seek(offset);
}

}  // namespace dbe
