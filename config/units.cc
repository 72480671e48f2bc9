#include "config/units.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <cmath>

#include "audit/value_text.h"
#include "platform/text.h"

namespace dbe {
namespace {

std::string Squeezed(const std::string& text) { return Lower(absl::StrReplaceAll(text, {{" ", ""}})); }

}  // namespace

StatusOr<absl::Duration> ParseDuration(const std::string& text) {
  std::string rest = Squeezed(text);
  if (rest == "forever") return absl::InfiniteDuration();
  double days = 0;
  if (std::string after; RE2::FullMatch(rest, R"((\d+(?:\.\d+)?)d(.*))", &days, &after))
    rest = after.empty() ? "0" : after;
  absl::Duration duration;
  if (absl::ParseDuration(rest, &duration) && duration >= absl::ZeroDuration())
    return duration + absl::Hours(24 * days);
  return Invalid(R"("{}" is not a time such as "90s", "1h30m", "7d" or "forever")", text);
}

StatusOr<uint64_t> ParseSize(const std::string& text) {
  double amount = 0;
  std::string prefix;
  std::string binary;
  if (RE2::FullMatch(Squeezed(text), R"((\d+(?:\.\d+)?)(?:([kmgt])(i?)b|b?))", &amount, &prefix, &binary)) {
    const size_t power = prefix.empty() ? 0 : std::string_view("kmgt").find(prefix) + 1;
    amount *= std::pow(binary.empty() ? 1000 : 1024, power);
    if (amount >= 1 && amount < 0x1p63) return static_cast<uint64_t>(amount);
  }
  return Invalid(R"("{}" is not a size such as "128MiB" or "50GB")", text);
}

StatusOr<absl::Duration> ParseTimeOfDay(const std::string& text) {
  if (const std::optional<Cell> time = ParseTime(Tag::kTime, Trimmed(text)))
    return absl::Microseconds(time->word % kMicrosPerDay);
  return Invalid(R"("{}" is not a time of day such as "02:00")", text);
}

}  // namespace dbe
