#pragma once

#include <memory>

#include "audit/frame_codec.h"
#include "cache/trail_writer.h"
#include "config/config.h"

namespace dbe {

// A frame on its way to several caches. It is decoded at most once, and not at all if none needs it.
class SharedFrame {
 public:
  void Set(const Frame& frame, const LayoutMap& layouts) {
    frame_ = &frame;
    layouts_ = &layouts;
    decoded_ = false;
  }

  const Frame& frame() const { return *frame_; }
  const LayoutMap& layouts() const { return *layouts_; }
  StatusOr<const Batch*> Decoded();

 private:
  const Frame* frame_ = nullptr;
  const LayoutMap* layouts_ = nullptr;
  bool decoded_ = false;
  Batch batch_;
};

// Writes one cache: frames as they come if its filter changes nothing, and otherwise what passes, gathered.
class CacheSink {
 public:
  static StatusOr<std::unique_ptr<CacheSink>> Open(const TrailFolder& folder, FilterPtr filter,
                                                   FilterRun::CurrentLayouts current);

  // Whether it holds audit of the source that has `identity` before this filter.
  bool Follows(const Identity& identity) const;
  // Drops all that it holds. `begin` is the start of an audit file of that source.
  Status Start(Position begin);

  Location end() const { return pending_.end; }
  // Ignores a frame that does not hold end().
  Status Take(SharedFrame& shared);
  // Makes what it has taken readable. Progress without updates is passed on only now and then, unless `all`.
  // Returns when to call again.
  StatusOr<absl::Time> Publish(absl::Time now, bool all = false);
  // Back to the last quiet point that was written.
  Status Rewind();
  Status Finish();

  TrailWriter& writer() { return *writer_; }
  const TrailWriter& writer() const { return *writer_; }

 private:
  CacheSink(std::unique_ptr<TrailWriter> writer, FilterPtr filter, FilterRun::CurrentLayouts current);

  Status WritePending();

  const std::unique_ptr<TrailWriter> writer_;
  const FilterPtr filter_;
  const FilterRun::CurrentLayouts current_;
  FilterRun run_;
  Batch pending_;
  absl::Time last_write_;
};

}  // namespace dbe
