#pragma once

#include <absl/time/time.h>

#include <string>

#include "platform/status.h"

namespace dbe {

// "90s", "1h30m", "7d" or "forever".
StatusOr<absl::Duration> ParseDuration(const std::string& text);
// "128MiB", "1.5GB" or a number of bytes.
StatusOr<uint64_t> ParseSize(const std::string& text);
// "02:00" or "02:00:30", as the time since midnight.
StatusOr<absl::Duration> ParseTimeOfDay(const std::string& text);

}  // namespace dbe
