#include "records/picture.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>

#include "platform/text.h"

namespace dbe {
namespace {

// With repeats written out, and one currency sign.
StatusOr<std::string> Expanded(std::string_view picture) {
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToUpper(Absl(picture)), {{" ", ""}, {"£", "$"}, {"€", "$"}, {"¥", "$"}});
  std::string symbols;
  re2::StringPiece rest(plain);
  static const RE2 kRun(R"(([^()])(?:\((\d{1,8})\))?)", RE2::Latin1);
  for (std::string symbol, repeats; RE2::Consume(&rest, kRun, &symbol, &repeats);) {
    const size_t count = ParseNumber<size_t>(repeats).value_or(1);
    if (count == 0 || symbols.size() + count > kMaxRecordFileBytes)
      return Invalid("a picture has 1 to {} positions", kMaxRecordFileBytes);
    symbols.append(count, symbol[0]);
  }
  if (!rest.empty()) return Invalid("the brackets in a picture must hold a number");
  return symbols;
}

int CountOf(std::string_view symbols, std::string_view any) {
  return static_cast<int>(std::ranges::count_if(symbols, [&](char symbol) { return any.contains(symbol); }));
}

// The first of a floating string holds no digit.
int DigitPositions(std::string_view symbols) {
  return CountOf(symbols, "9Z*0") + std::max({CountOf(symbols, "+"), CountOf(symbols, "-"), CountOf(symbols, "$"), 1}) -
         1;
}

Item Number(const std::string& symbols, bool edited, bool decimal_comma) {
  Item item = {.kind = edited ? Item::Kind::kEdited : Item::Kind::kZoned};
  item.size = (static_cast<int>(symbols.size()) - CountOf(symbols, "SVP")) * kDigitsPerByte;
  item.digits = DigitPositions(symbols);
  item.sign = symbols.starts_with('S') ? Item::Sign::kTrailing : Item::Sign::kNone;
  item.blank_is_zero = edited && CountOf(symbols, "9") == 0;
  const size_t last_comma = symbols.rfind(',');
  const char point = decimal_comma || (last_comma != std::string::npos && symbols.rfind('.') < last_comma) ? ',' : '.';
  if (CountOf(symbols, {&point, 1}) == 1) item.point = point;
  const size_t whole =
      std::min({symbols.find('V'), item.point != 0 ? symbols.find(point) : symbols.size(), symbols.size()});
  item.scale = item.digits - DigitPositions(symbols.substr(0, whole));
  if (const int implied = CountOf(symbols, "P"); implied > 0)
    item.scale = symbols.find('P') < symbols.find_first_of("9Z*") ? implied + item.digits : -implied;
  return item;
}

}  // namespace

StatusOr<Item> ReadPicture(std::string_view picture, bool decimal_comma) {
  DBE_ASSIGN(const std::string symbols, Expanded(picture));
  const auto is = [&](const char* pattern) { return RE2::FullMatch(symbols, pattern); };
  const auto only = [&](const char* allowed) { return symbols.find_first_not_of(allowed) == std::string::npos; };
  const int size = static_cast<int>(symbols.size()) * kDigitsPerByte;
  if (only("XA9B0/") && CountOf(symbols, "XA") > 0) return Item{.kind = Item::Kind::kText, .size = size};
  // Such as 999-99-9999, whose dashes are no signs.
  if (is("9+(?:-9+)+")) return Item{.kind = Item::Kind::kText, .size = size};
  if (only("NB0/") && CountOf(symbols, "N") > 0) return Item{.kind = Item::Kind::kNational, .size = 2 * size};
  if (is(R"([+-]?9*[.,]9*E[+-]9+)")) return Item{.kind = Item::Kind::kEditedFloat, .size = size};
  const bool plain = is(R"(S?(?:9+V?9*|V9+|V?P+9+|9+P+V?))");
  if (!plain && !(is(R"((?:[9Z*+$,./B0VP-])+(?:CR|DB)?)") && DigitPositions(symbols) > 0))
    return Invalid("\"{}\" is not a picture", picture.substr(0, 40));
  const Item item = Number(symbols, !plain, decimal_comma);
  if (std::max({item.digits, item.scale, item.digits - item.scale}) > kMaxItemDigits)
    return Invalid("a number has at most {} digits", kMaxItemDigits);
  return item;
}

}  // namespace dbe
