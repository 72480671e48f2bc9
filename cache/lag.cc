#include "cache/lag.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "cache/frame_file.h"
#include "cache/seek_index.h"

namespace dbe {
namespace {

// Of the transaction that has the frame's update number `update`.
absl::Time CommitTimeOf(const pb::FrameHeader& header, uint32_t update) {
  int64_t time = 0;
  for (int i = 0; i < header.transaction_sizes_size(); ++i) {
    time += header.commit_time_steps(i);
    if (update < header.transaction_sizes(i)) break;
    update -= header.transaction_sizes(i);
  }
  return absl::FromUnixMicros(time);
}

}  // namespace

StatusOr<Lag> LagBehind(const TrailFolder& folder, Location location) {
  DBE_ASSIGN(const std::optional<Tip> tip, folder.ReadTip());
  if (!tip || location >= tip->end.location) return Lag();
  DBE_ASSIGN(const std::vector<uint32_t> afns, folder.ListAuditFiles());
  for (auto afn = std::ranges::lower_bound(afns, location.afn); afn != afns.end(); ++afn) {
    DBE_ASSIGN(FrameFileReader file, folder.OpenAuditFile(*afn));
    SeekNear(folder.IndexFile(*afn), location, file);
    for (Location reached = file.begin().location; reached < tip->end.location;) {
      const uint64_t offset = file.offset();
      DBE_ASSIGN(const Frame* frame, file.Next());
      if (frame == nullptr) break;
      reached = frame->end();
      const uint32_t passed = frame->CountBefore(location);
      if (passed == frame->header.update_count()) continue;
      DBE_ASSIGN(const uint64_t bytes, folder.AuditBytes(*afn));
      return Lag{bytes - std::min(offset, bytes),
                 std::max(absl::Now() - CommitTimeOf(frame->header, passed), absl::ZeroDuration())};
    }
  }
  return Lag();
}

}  // namespace dbe
