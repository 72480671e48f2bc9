#include "filter/syntax.h"

#include <re2/re2.h>

#include <algorithm>

#include "filter/terms.h"
#include "platform/digest.h"
#include "platform/text.h"

namespace dbe {
namespace {

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; });
}

size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (static_cast<uint8_t>(c) & 0xC0) != 0x80; });
}

}  // namespace

bool Name::Matches(const std::string& actual) const {
  if (quoted) return text == actual;
  if (IsAscii(text)) return Lower(text) == Lower(actual);
  return RE2::FullMatch(actual, "(?i)" + RE2::QuoteMeta(text));
}

void Select::SetMaskKey(StatusOr<std::string> key) {
  mask_key = std::move(key);
  if (mask_key.ok()) normal_form += KeyedHash(*mask_key, "fingerprint");
}

Status Select::ErrorAt(int offset, std::string_view problem) const {
  constexpr size_t kShownBytes = 100;
  const std::string_view all = text;
  const size_t at = std::min<size_t>(std::max(offset, 0), all.size());
  const size_t line_start = all.substr(0, at).rfind('\n') + 1;
  const size_t line_end = std::min(all.find_first_of("\r\n", at), all.size());
  const auto character_start = [&](size_t byte) {
    while (byte < all.size() && CountCharacters(all.substr(byte, 1)) == 0) ++byte;
    return byte;
  };
  const size_t from = character_start(std::max(line_start, at - std::min(at, kShownBytes)));
  const size_t to = character_start(std::min(line_end, at + kShownBytes));
  std::string shown(all.substr(from, to - from));
  std::ranges::replace(shown, '\t', ' ');
  return Invalid("{}, at character {}:\n    {}\n    {}^", problem, CountCharacters(all.substr(0, at)) + 1, shown,
                 std::string(CountCharacters(all.substr(from, at - from)), ' '));
}

}  // namespace dbe
