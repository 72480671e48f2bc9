#include "platform/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/core.h>

namespace dbe {

std::string Trimmed(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(Absl(text), "\xEF\xBB\xBF")));
}

std::string Lower(std::string_view text) { return absl::AsciiStrToLower(Absl(text)); }

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::string_view kPrefixes = "KMGTPE";
  double amount = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; amount >= 1024; ++prefix) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, kPrefixes[prefix]);
}

std::string Count(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace dbe
