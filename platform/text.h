#pragma once

#include <absl/strings/string_view.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dbe {

// Debian builds Abseil with a string_view of its own.
inline absl::string_view Absl(std::string_view text) { return {text.data(), text.size()}; }

// Empty unless all of `text` is one number that fits.
template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number = {};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Without a leading byte order mark and surrounding white space, as editors add them.
std::string Trimmed(std::string_view text);
std::string Lower(std::string_view text);
// "12.3 MiB".
std::string FormatBytes(uint64_t bytes);
// "1 update", "2 updates".
std::string Count(uint64_t count, std::string_view noun);

}  // namespace dbe
