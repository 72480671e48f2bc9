// The host's own copy of a file set's present rows. Clones read it, and a replacement is compared with it, so the
// record files themselves may go once they are taken.
#pragma once

#include <optional>

#include "audit/frame_codec.h"
#include "cache/frame_file.h"
#include "cache/space_reserve.h"
#include "records/record_plan.h"

namespace dbe {

class KeptRowsWriter {
 public:
  // Goes on at `size`, dropping what lies beyond; 0 starts the file.
  static StatusOr<KeptRowsWriter> Open(const Path& path, uint64_t size);

  // A batch of extract updates under the plan's layouts.
  Status Add(const Batch& batch);
  // Returns the size.
  StatusOr<uint64_t> Sync() const;

 private:
  Status Write(std::string_view bytes);

  File file_;
  uint64_t size_ = 0;
  SpaceReserve reserve_;
};

class KeptRowsReader {
 public:
  // The frames between two sizes that the file has had. With `end` 0 there need be no file.
  static StatusOr<KeptRowsReader> Open(const Path& path, const RecordPlan& plan, uint64_t begin, uint64_t end);

  // Moves to the next row. False at the end.
  StatusOr<bool> Next();
  void Rewind();

  const Images& images() const { return batch_.images[batch_.updates[update_].images]; }
  uint32_t row() const { return batch_.updates[update_].row; }
  // Among the plan's tables.
  uint32_t table() const { return images().layout->id() - 1; }
  size_t row_bytes() const { return row_bytes_; }

 private:
  std::optional<FrameFileReader> file_;
  LayoutMap layouts_;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  Batch batch_;
  size_t update_ = 0;
  size_t row_bytes_ = 0;  // On average.
};

}  // namespace dbe
