// An audit file's index: the offsets of some of its frames, by location. It is a hint that is never synced;
// a reader checks what it finds there, and a lost index costs only a scan of that file.
#pragma once

#include <string>

#include "cache/frame_file.h"

namespace dbe {

class SeekIndexBuilder {
 public:
  explicit SeekIndexBuilder(uint64_t file_id = 0) : file_id_(file_id) {}

  // Call it for every frame, in order.
  void Note(Location begin, uint64_t offset);
  // Forgets the frames at or after `offset`.
  void Trim(uint64_t offset);
  // Writes the entries that `path` does not have yet.
  Status Save(const Path& path);

 private:
  uint64_t file_id_;
  uint64_t last_offset_ = 0;
  std::string entries_;
  size_t saved_bytes_ = 0;
};

// Moves `reader` to a frame that begins at or shortly before `location`.
void SeekNear(const Path& index, Location location, FrameFileReader& reader);

}  // namespace dbe
