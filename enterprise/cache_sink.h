#pragma once

#include <memory>

#include "audit/frame_codec.h"
#include "cache/trail_writer.h"
#include "config/config.h"
#include "enterprise/lookup_run.h"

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

  // The same for a filter with lookups, which begins where `extract` puts it.
  Status StartFrom(absl::FunctionRef<Status(ExtractSink&)> extract);

  // Where it needs the base's audit from. Lookups may be behind the cache, and then go over that stretch again.
  Location end() const { return lookups_ && lookups_->position() ? lookups_->position()->location : pending_.end; }
  // The same after a crash.
  Location secured() const {
    return lookups_ && lookups_->committed() ? lookups_->committed()->location : writer_->synced();
  }
  Status Sync();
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

  Status Pass(const Batch& batch, uint32_t skip);
  Status WritePending();

  const std::unique_ptr<TrailWriter> writer_;
  const FilterPtr filter_;
  const FilterRun::CurrentLayouts current_;
  FilterRun run_;
  std::unique_ptr<LookupRun> lookups_;
  Batch pending_;
  absl::Time last_write_;
};

}  // namespace dbe
