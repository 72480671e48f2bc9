#include "audit/canonical_text.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "audit/value_text.h"
#include "platform/text.h"

namespace dbe {
namespace {

void TrimNumber(size_t start, std::string& out) {
  double value = 0;
  int exponent = 0;
  const size_t mark = out.find_first_of("eE", start);
  if (mark != std::string::npos && absl::SimpleAtod(out.substr(start), &value) &&
      absl::SimpleAtoi(out.substr(mark + 1), &exponent)) {
    const auto decimals = static_cast<int>(mark - std::min(out.find('.', start), mark - 1) - 1);
    out.replace(start, std::string::npos,
                fmt::format("{:.{}f}", value, std::clamp(decimals - std::clamp(exponent, -400, 400), 0, 400)));
  }
  if (out.find('.', start) != std::string::npos) {
    out.erase(out.find_last_not_of('0') + 1);
    if (out.ends_with('.')) out.pop_back();
  }
  if (std::string_view(out).substr(start) == "-0") out.erase(start, 1);
}

}  // namespace

void AppendCanonicalText(const Cell& cell, pb::ColumnType type, std::string& out) {
  const size_t start = out.size();
  const Tag tag = TagOf(type);
  const bool is_time = tag >= Tag::kDate && tag <= Tag::kTimestampTz;
  const std::optional<Cell> time = is_time && cell.tag == Tag::kText ? ParseTime(tag, cell.bytes) : std::nullopt;
  if (cell.tag == Tag::kText && !time) {
    out += cell.bytes;
  } else {
    AppendPostgresText(time.value_or(cell), out);
  }
  if (cell.tag == Tag::kInteger && tag != Tag::kBoolean) return;
  if (tag == Tag::kBoolean) {
    const std::string word = Lower(out.substr(start));
    if (word == "1" || word == "t" || word == "0" || word == "f")
      out.replace(start, 1, word == "1" || word == "t" ? "true" : "false");
  } else if (type == pb::COLUMN_TYPE_UUID) {
    out.replace(start, std::string::npos, Lower(out.substr(start)));
  } else if (type == pb::COLUMN_TYPE_PADDED_TEXT) {
    while (out.size() > start && out.back() == ' ') out.pop_back();
  } else if ((type >= pb::COLUMN_TYPE_INT16 && type <= pb::COLUMN_TYPE_FLOAT64) || IsFloat(cell.tag) ||
             IsShortDecimal(cell.tag)) {
    TrimNumber(start, out);
  }
}

}  // namespace dbe
