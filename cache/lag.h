#pragma once

#include <absl/time/time.h>

#include "cache/trail_folder.h"

namespace dbe {

// What a trail has from some location on. It is found to the frame, so it may overstate a little.
struct Lag {
  uint64_t bytes = 0;
  absl::Duration age;  // Of the first transaction.

  bool knows_bytes() const { return bytes != 0 || age == absl::ZeroDuration(); }
};

StatusOr<Lag> LagBehind(const TrailFolder& folder, Location location);

}  // namespace dbe
