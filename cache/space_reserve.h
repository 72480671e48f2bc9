// Audit leaves the last megabytes of a disk alone. Catalogs, logs and reports need them, so that serving, status and
// the retention that makes room all go on.
#pragma once

#include <algorithm>

#include "platform/file.h"
#include "platform/text.h"

namespace dbe {

class SpaceReserve {
 public:
  static constexpr uint64_t kBytes = 16 << 20;

  // Call it before writing `bytes` to `file`. Fails with kResourceExhausted.
  Status Take(const Path& file, uint64_t bytes) {
    if (bytes > granted_bytes_) {
      DBE_ASSIGN(const uint64_t free, FreeBytes(file));
      if (free < kBytes + bytes) {
        return Error(StatusCode::kResourceExhausted,
                     "the disk of {} is full; writing goes on by itself once more than {} is free",
                     file.parent_path().string(), FormatBytes(kBytes));
      }
      // Others write there too, so the disk is asked again soon.
      granted_bytes_ = bytes + std::min<uint64_t>((free - kBytes - bytes) / 64, 1 << 20);
    }
    granted_bytes_ -= bytes;
    return Ok();
  }

 private:
  uint64_t granted_bytes_ = 0;
};

}  // namespace dbe
