#include "audit/value_text.h"

#include <absl/strings/escaping.h>
#include <absl/time/civil_time.h>
#include <fmt/format.h>
#include <google/protobuf/stubs/common.h>

#include <array>
#include <charconv>
#include <cmath>

namespace dbe {
namespace {

constexpr int64_t kMicrosPerSecond = 1'000'000;
constexpr absl::CivilDay kEpochDay(2000, 1, 1);

class TimeScanner {
 public:
  explicit TimeScanner(std::string_view text) : rest_(text) {}

  bool finished() const { return valid_ && rest_.empty(); }

  bool Take(char expected) {
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  int64_t Days() {
    const bool before_christ = rest_.ends_with(" BC");
    if (before_christ) rest_.remove_suffix(3);
    const bool negative = !Take('+') && Take('-');
    int64_t year = Digits(4, 7, 9'999'999);
    if (negative) year = -year;
    if (before_christ) year = 1 - year;
    valid_ &= Take('-');
    const int64_t month = Digits(1, 2, 12);
    valid_ &= Take('-');
    const int64_t day = Digits(1, 2, 31);
    const absl::CivilDay date(year, month, day);
    valid_ &= date.month() == month && date.day() == day;
    return date - kEpochDay;
  }

  int64_t TimeOfDay() {
    int64_t seconds = Digits(1, 2, 24) * 3600;
    valid_ &= Take(':');
    seconds += Digits(2, 2, 59) * 60;
    if (Take(':')) seconds += Digits(2, 2, 59);
    int64_t micros = 0;
    if (Take('.')) {
      const size_t before = rest_.size();
      micros = Digits(1, 6, kMicrosPerSecond);
      micros *= PowerOfTen(6 - static_cast<int>(before - rest_.size()));
    }
    micros += seconds * kMicrosPerSecond;
    valid_ &= micros <= kMicrosPerDay;
    return micros;
  }

  int64_t ZoneOffset() {
    if (Take('Z') || rest_.empty()) return 0;
    const bool west = Take('-');
    valid_ &= west || Take('+');
    int64_t seconds = Digits(1, 2, 15) * 3600;
    if (Take(':') || !rest_.empty()) seconds += Digits(2, 2, 59) * 60;
    return (west ? -seconds : seconds) * kMicrosPerSecond;
  }

 private:
  int64_t Digits(size_t fewest, size_t most, int64_t highest) {
    int64_t number = 0;
    size_t count = 0;
    for (; count < most && count < rest_.size() && rest_[count] >= '0' && rest_[count] <= '9'; ++count) {
      number = number * 10 + (rest_[count] - '0');
    }
    rest_.remove_prefix(count);
    valid_ &= count >= fewest && number <= highest;
    return number;
  }

  std::string_view rest_;
  bool valid_ = true;
};

void AppendPadded(uint64_t number, size_t width, std::string& out) {
  const fmt::format_int digits(number);
  if (digits.size() < width) out.append(width - digits.size(), '0');
  out.append(digits.data(), digits.size());
}

enum class Style { kIso, kPostgres };

// Returns the year.
int64_t AppendDate(int64_t days, Style style, std::string& out) {
  const absl::CivilDay date = kEpochDay + days;
  if (style == Style::kIso && (date.year() < 0 || date.year() > 9999)) out += date.year() < 0 ? '-' : '+';
  AppendPadded(style == Style::kPostgres && date.year() <= 0 ? 1 - date.year() : std::abs(date.year()), 4, out);
  out += '-';
  AppendPadded(date.month(), 2, out);
  out += '-';
  AppendPadded(date.day(), 2, out);
  return date.year();
}

// In ISO style always with six decimals, so that times sort as text.
void AppendTimeOfDay(uint64_t micros, Style style, std::string& out) {
  const uint64_t seconds = micros / kMicrosPerSecond;
  AppendPadded(seconds / 3600, 2, out);
  out += ':';
  AppendPadded(seconds / 60 % 60, 2, out);
  out += ':';
  AppendPadded(seconds % 60, 2, out);
  if (style == Style::kPostgres && micros % kMicrosPerSecond == 0) return;
  out += '.';
  AppendPadded(micros % kMicrosPerSecond, 6, out);
  while (style == Style::kPostgres && out.back() == '0') out.pop_back();
}

void AppendDateOrTimestamp(const Cell& cell, Style style, std::string& out) {
  if (cell.word == kInfinity || cell.word == kMinusInfinity) {
    out += cell.word > 0 ? "infinity" : "-infinity";
    return;
  }
  const int64_t days = cell.tag == Tag::kDate ? cell.word : DayOf(cell.word);
  const int64_t year = AppendDate(days, style, out);
  if (cell.tag != Tag::kDate) {
    out += style == Style::kIso ? 'T' : ' ';
    AppendTimeOfDay((cell.word % kMicrosPerDay + kMicrosPerDay) % kMicrosPerDay, style, out);
  }
  if (cell.tag == Tag::kTimestampTz) out += style == Style::kIso ? "Z" : "+00";
  if (style == Style::kPostgres && year <= 0) out += " BC";
}

void AppendFloat(const Cell& cell, std::string& out) {
  const double value = cell.real();
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  const bool narrow = cell.tag == Tag::kFloat32;
  const bool plain =
      value == 0 || (std::abs(value) >= (narrow ? 1e-4F : 1e-4) && std::abs(value) < (narrow ? 1e6 : 1e15));
  const std::chars_format format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  std::array<char, 32> digits = {};
  const auto result = narrow ? std::to_chars(digits.begin(), digits.end(), static_cast<float>(value), format)
                             : std::to_chars(digits.begin(), digits.end(), value, format);
  out.append(digits.data(), result.ptr);
}

void AppendScaled(int64_t word, int scale, std::string& out) {
  if (word < 0) out += '-';
  AppendPadded(word < 0 ? 0 - static_cast<uint64_t>(word) : static_cast<uint64_t>(word), scale + 1, out);
  if (scale > 0) out.insert(out.size() - scale, 1, '.');
}

}  // namespace

Cell DecimalCell(std::string_view text) {
  const Cell as_text = Cell::Bytes(Tag::kLongDecimal, text);
  const bool negative = text.starts_with('-');
  int64_t word = 0;
  int scale = -1;
  for (const char c : text.substr(negative ? 1 : 0)) {
    if (scale >= 0 || c == '.') ++scale;
    if (c == '.') continue;
    if (c < '0' || c > '9' || scale > kMaxShortScale || word >= PowerOfTen(kMaxShortScale - 1)) return as_text;
    word = word * 10 + (c - '0');
  }
  return Cell::Word(DecimalTag(std::max(scale, 0)), negative ? -word : word);
}

std::optional<Cell> ParseTime(Tag tag, std::string_view text) {
  if (tag != Tag::kTime && text == "infinity") return Cell::Word(tag, kInfinity);
  if (tag != Tag::kTime && text == "-infinity") return Cell::Word(tag, kMinusInfinity);
  TimeScanner scanner(text);
  int64_t word = tag == Tag::kTime ? scanner.TimeOfDay() : scanner.Days();
  if (tag == Tag::kTimestamp || tag == Tag::kTimestampTz) {
    int64_t micros = scanner.Take(' ') || scanner.Take('T') ? scanner.TimeOfDay() : 0;
    if (tag == Tag::kTimestampTz) micros -= scanner.ZoneOffset();
    if (__builtin_mul_overflow(word, kMicrosPerDay, &word) || __builtin_add_overflow(word, micros, &word)) return {};
  }
  return scanner.finished() ? std::optional(Cell::Word(tag, word)) : std::nullopt;
}

void AppendText(const Cell& cell, std::string& out) {
  if (HasBytes(cell.tag)) {
    out += cell.bytes;
  } else if (cell.tag == Tag::kInteger || IsShortDecimal(cell.tag)) {
    AppendScaled(cell.word, ScaleOf(cell.tag), out);
  } else if (IsFloat(cell.tag)) {
    AppendFloat(cell, out);
  } else if (cell.tag == Tag::kBoolean) {
    out += cell.word != 0 ? "true" : "false";
  } else if (cell.tag == Tag::kTime) {
    AppendTimeOfDay(cell.word, Style::kIso, out);
  } else if (cell.tag >= Tag::kDate) {
    AppendDateOrTimestamp(cell, Style::kIso, out);
  }
}

void AppendPostgresText(const Cell& cell, std::string& out) {
  if (cell.tag == Tag::kTime) return AppendTimeOfDay(cell.word, Style::kPostgres, out);
  if (cell.tag >= Tag::kDate && cell.tag <= Tag::kTimestampTz)
    return AppendDateOrTimestamp(cell, Style::kPostgres, out);
  if (cell.tag != Tag::kBytes) return AppendText(cell, out);
  out += "\\x";
  out += absl::BytesToHexString({cell.bytes.data(), cell.bytes.size()});
}

std::string ToText(const Cell& cell) {
  std::string text;
  AppendText(cell, text);
  return text;
}

std::string UuidText(std::string hex) {
  for (const size_t dash : {8, 13, 18, 23}) hex.insert(dash, 1, '-');
  return hex;
}

bool IsUtf8(std::string_view text) {
  return google::protobuf::internal::IsStructurallyValidUTF8(text.data(), static_cast<int>(text.size()));
}

}  // namespace dbe
