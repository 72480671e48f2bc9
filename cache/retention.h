#pragma once

#include <absl/time/time.h>

#include <optional>

#include "cache/catalog.h"

namespace dbe {

// Where a trail's older audit files go.
struct OffloadPolicy {
  uint64_t ring = 0;  // So many of the newest stay; 0 keeps all.
  std::vector<Path> folders;
  std::optional<uint64_t> folder_bytes;
};

struct RetentionPolicy {
  absl::Duration keep = absl::InfiniteDuration();
  std::optional<uint64_t> remove_after_reads;
  std::optional<uint64_t> max_bytes;
  std::optional<uint32_t> remove_through_afn;  // An operator's order, which named readers still overrule.
  OffloadPolicy offload;
};

// How often to apply `policy` for the sake of `keep`.
absl::Duration RetentionInterval(const RetentionPolicy& policy);

// Removes a trail's oldest audit files as far as `policy` allows, and the extracts that are then of no use.
// The newest file always stays. Any process may call it. Returns how many audit files went.
StatusOr<uint32_t> ApplyRetention(const TrailFolder& folder, const RetentionPolicy& policy);

// Notes a reader's place, and applies `policy` if it has moved to another audit file. True if so.
StatusOr<bool> NoteReaderAndRetain(const TrailFolder& folder, const RetentionPolicy& policy, const NamedReader& reader);

}  // namespace dbe
