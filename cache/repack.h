// Live traffic makes tiny frames, which compress badly and decode slowly. Repacking rewrites a cache's audit file
// with those merged, locations unchanged. The bulk is done on a thread while the writer goes on appending.
#pragma once

#include <future>
#include <optional>
#include <stop_token>

#include "audit/batch.h"
#include "cache/frame_file.h"
#include "cache/seek_index.h"
#include "cache/trail_folder.h"

namespace dbe {

// Decides when a file has enough small frames to pay for rewriting all of it.
class RepackGauge {
 public:
  void Note(const Frame& frame);

  bool WorthItLive(uint64_t file_bytes) const;
  // For a file that is closed, or whose writer is leaving.
  bool WorthItAtRest(uint64_t file_bytes) const;

 private:
  uint64_t small_frames_ = 0;
};

class Repack {
 public:
  // Starts on the file's first `size` bytes, which must end at a quiet point.
  Repack(const TrailFolder& folder, uint32_t afn, uint64_t size, LayoutMap layouts);
  ~Repack();

  static Path Workspace(const TrailFolder& folder) { return folder.path() / "repack.tmp"; }

  uint32_t afn() const { return afn_; }
  bool ready() const;
  // Waits for the thread, then adds the frames appended since the start, as they are.
  Status CopyRest();
  // Replaces the audit file, durably.
  Status Install();

  // Of the new file.
  uint64_t size() const { return size_; }
  const SeekIndexBuilder& index() const { return index_; }
  const RepackGauge& gauge() const { return gauge_; }

 private:
  Status Merge(uint64_t size, const LayoutMap& layouts);
  Status Write(const Frame& frame);
  Status WriteMerged();

  const TrailFolder folder_;
  const uint32_t afn_;
  std::optional<FrameFileReader> input_;
  std::optional<FrameFileBuilder> output_;
  uint64_t size_ = 0;
  SeekIndexBuilder index_;
  RepackGauge gauge_;
  Batch merged_;
  std::stop_source stop_;
  std::future<Status> merging_;  // Last, so that its thread ends before the rest is destroyed.
};

}  // namespace dbe
