// Numbers and times to and from text, exactly.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>
#include <string_view>

#include "audit/column.h"

namespace dbe {

inline constexpr int64_t kMicrosPerDay = 86'400'000'000;

constexpr int64_t PowerOfTen(int exponent) { return exponent == 0 ? 1 : 10 * PowerOfTen(exponent - 1); }

// The date of a finite timestamp.
constexpr int64_t DayOf(int64_t micros) { return micros / kMicrosPerDay - (micros % kMicrosPerDay < 0 ? 1 : 0); }

// The instant from which dates and timestamps count.
inline absl::Time CellEpoch() { return absl::FromUnixSeconds(946'684'800); }

inline Cell TimeCell(absl::Time time) {
  return Cell::Word(Tag::kTimestampTz, absl::ToInt64Microseconds(time - CellEpoch()));
}

// For plain digits with an optional minus and point, or NaN, Infinity or -Infinity. A long one is a view of `text`.
Cell DecimalCell(std::string_view text);

// Reads a date, time or timestamp, as `tag` says, in ISO 8601 or as PostgreSQL prints it. A timestamp may be a bare
// date, and is in UTC unless it has an offset.
std::optional<Cell> ParseTime(Tag tag, std::string_view text);

// Appends a cell that holds a value. Times are ISO 8601, floats are the shortest digits that read back the same,
// and text and bytes are themselves.
void AppendText(const Cell& cell, std::string& out);
std::string ToText(const Cell& cell);

// The same as PostgreSQL prints it in UTC, but for truth values, which are "true" and "false".
void AppendPostgresText(const Cell& cell, std::string& out);

// From 32 hexadecimal digits.
std::string UuidText(std::string hex);

bool IsUtf8(std::string_view text);

}  // namespace dbe
