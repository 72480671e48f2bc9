// Copies a base source's audit from upstream into its cache and, in the same pass, into its local sources' caches.
#pragma once

#include <stop_token>

#include "cli/output.h"
#include "config/run_folder.h"
#include "enterprise/cache_range.h"
#include "enterprise/local_caches.h"
#include "enterprise/refetch.h"
#include "platform/waker.h"
#include "rpc/retry.h"
#include "rpc/source.h"

namespace dbe {

struct CacheOrder {
  std::optional<AfnRange> range;
  absl::Duration wait;  // For more audit at its end, and for an absent host.
  bool extract = false;
};

class Cacher {
 public:
  // All must outlive it. The caller holds the source's role.
  Cacher(const Config& config, const SourceConfig& source, SourcePtr upstream, const CacheOrder& order,
         Reporter& reporter, std::stop_token stop);

  // Returns at the end of the order, on a stop, or on a failure that waiting does not mend. Call it once.
  Status Run();
  std::string_view reads_by() const { return reads_by_; }
  const Fetched& totals() const { return totals_; }

 private:
  bool feeds_locals_from_base() const { return source_.cache->before_images; }
  bool Stopping() const { return stop_.stop_requested() || quit_; }
  Cancelled WhenStopping() const;

  Status OpenCaches();
  Status Suspecting(const Status& status);
  Status Mend();
  Status ExtractFor(const Filter& filter, bool fresh, ExtractSink& sink);
  Status CatchUpLocals();
  Status Attempt();
  Status CheckLineage(const Identity& upstream) const;
  Status Prepare(const SourceFacts& host);
  Status Backfill(const Position& begin, uint32_t first_cached_afn);

  Status RefreshLayouts();
  Status ReviewLocals(bool rebuild = false);
  Status Pump(Location barrier);
  StatusOr<bool> TakeFrames(Feed& feed, Location& position);
  Status Upkeep(absl::Time now);
  Status Secure();
  void ReadOrders();
  void Report();

  const Config& config_;
  const SourceConfig& source_;
  const SourcePtr upstream_;
  const CacheOrder& order_;
  Reporter& reporter_;
  const std::stop_token stop_;
  const RunFolder run_;
  const TrailFolder folder_;
  const Location range_end_;
  const absl::Time began_;

  LayoutList current_;
  uint32_t newest_layout_id_ = 0;
  std::unique_ptr<CacheSink> base_;
  std::optional<LocalCaches> locals_;
  SharedFrame shared_;
  Waker waker_;
  Retrier retrier_;
  Status connection_;
  std::optional<TrailFolder> direct_folder_;
  std::string_view reads_by_;
  Progress progress_;
  Fetched totals_;

  bool planned_ = false;
  bool extracted_ = false;
  bool quit_ = false;
  Pace pace_ = Pace::kRun;
  bool holding_ = false;
  bool inside_transaction_ = false;
  uint32_t written_last_afn_ = 0;
  Location acknowledged_;
  absl::Time last_caught_up_ = began_;
  absl::Time last_upkeep_;
  absl::Time last_sync_;
  absl::Time last_review_;
};

}  // namespace dbe
