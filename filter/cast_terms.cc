// Terms that convert and mask values.
#include <absl/strings/escaping.h>

#include <array>
#include <cmath>

#include "audit/value_text.h"
#include "filter/decimal.h"
#include "filter/kernel.h"
#include "filter/literal.h"
#include "platform/digest.h"

namespace dbe {
namespace {

bool StartsCharacter(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; }

std::string_view FirstCharacters(std::string_view text, size_t count) {
  size_t end = 0;
  while (end < text.size() && (!StartsCharacter(text[end]) || count-- > 0)) ++end;
  return text.substr(0, end);
}

std::string_view LastCharacters(std::string_view text, size_t count) {
  size_t start = text.size();
  while (start > 0 && count > 0) count -= StartsCharacter(text[--start]) ? 1 : 0;
  return text.substr(start);
}

// `add(cell, out)` adds one cell for each that is not null.
template <typename Add>
TermPtr CellByCell(pb::ColumnType type, TermPtr operand, Add add) {
  return MakeTerm(
      type,
      [operand = std::move(operand), add = std::move(add)](const Images& images, Column& result) -> const Column& {
        const Column& in = operand->Evaluate(images);
        result.Clear();
        for (size_t row = 0; row < images.rows; ++row) {
          if (in.tags[row] <= Tag::kNotSent || !add(in.At(row), result)) result.Add(Cell());
        }
        return result;
      });
}

bool IsTimestamp(Tag tag) { return tag == Tag::kTimestamp || tag == Tag::kTimestampTz; }

bool AddAsDecimal(const Cell& cell, const CastType& to, Column& out) {
  // PostgreSQL keeps only the digits that a float is sure of.
  const std::optional<std::string> plain = PlainDecimal(
      IsFloat(cell.tag) ? fmt::format("{:.{}g}", cell.real(), cell.tag == Tag::kFloat32 ? 6 : 15) : ToText(cell));
  if (!plain) return false;
  const std::string text = to.size ? RoundedDecimal(DecimalCell(*plain), to.scale) : *plain;
  const std::string_view whole = std::string_view(text).substr(0, text.find('.'));
  const size_t digits = whole.size() - std::min(whole.find_first_not_of("-0"), whole.size());
  if (to.size && text != "NaN" && (text.ends_with("Infinity") || std::cmp_greater(digits, *to.size - to.scale)))
    return false;
  out.Add(DecimalCell(text));
  return true;
}

// Most conversions are the value's text read as the new type; these are the ones that are not.
bool AddCast(const Cell& cell, const CastType& to, Column& out) {
  const Tag tag = TagOf(to.type);
  const bool infinite = cell.word == kInfinity || cell.word == kMinusInfinity;
  if (to.type == pb::COLUMN_TYPE_DECIMAL) return AddAsDecimal(cell, to, out);
  if (tag == Tag::kInteger && IsFloat(cell.tag))
    return AddLiteral(fmt::format("{:.0f}", std::nearbyint(cell.real())), to.type, out);
  if (tag == Tag::kInteger && (IsShortDecimal(cell.tag) || cell.tag == Tag::kLongDecimal))
    return AddLiteral(RoundedDecimal(cell, 0), to.type, out);
  if ((tag == Tag::kInteger && cell.tag == Tag::kBoolean) || (tag == Tag::kBoolean && cell.tag == Tag::kInteger)) {
    out.AddWord(tag, cell.word != 0 ? 1 : 0);
  } else if ((IsTimestamp(tag) && IsTimestamp(cell.tag)) || (tag == Tag::kFloat64 && IsFloat(cell.tag))) {
    out.AddWord(tag, cell.word);
  } else if (tag == Tag::kDate && IsTimestamp(cell.tag)) {
    out.AddWord(tag, infinite ? cell.word : DayOf(cell.word));
  } else if (tag == Tag::kTime && IsTimestamp(cell.tag) && !infinite) {
    out.AddWord(tag, cell.word - DayOf(cell.word) * kMicrosPerDay);
  } else {
    std::string text;
    AppendPostgresText(cell, text);
    return AddLiteral(to.size ? FirstCharacters(text, *to.size) : text, to.type, out);
  }
  return true;
}

}  // namespace

TermPtr CastTerm(TermPtr operand, CastType to) {
  return CellByCell(to.type, std::move(operand),
                    [to](const Cell& cell, Column& out) { return AddCast(cell, to, out); });
}

TermPtr HashTerm(TermPtr operand, std::string key) {
  return CellByCell(pb::COLUMN_TYPE_TEXT, std::move(operand), [key = std::move(key)](const Cell& cell, Column& out) {
    out.AddBytes(Tag::kText, KeyedHash(key, cell.bytes));
    return true;
  });
}

TermPtr LastTerm(TermPtr operand, size_t characters) {
  return CellByCell(pb::COLUMN_TYPE_TEXT, std::move(operand), [characters](const Cell& cell, Column& out) {
    out.AddBytes(Tag::kText, LastCharacters(cell.bytes, characters));
    return true;
  });
}

}  // namespace dbe
