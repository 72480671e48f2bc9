#include "records/item_values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>

#include "audit/value_text.h"
#include "records/quick_values.h"

namespace dbe {
namespace {

using Kind = Item::Kind;
using Sign = Item::Sign;
using Wide = unsigned __int128;

constexpr int kShortDigits = 18;
constexpr uint8_t kHighValue = 0xFF;

// An item's digits, of which the first may be the second of its byte.
struct Digits {
  const uint8_t* bytes;
  int first;
  int size;

  unsigned operator[](int digit) const {
    return bytes[(first + digit) / 2] >> ((first + digit) % 2 == 0 ? 4 : 0) & 0xF;
  }
  int byte_count() const { return size / kDigitsPerByte; }
  bool AllAre(uint8_t fill) const {
    for (int digit = 0; digit < size; ++digit) {
      if ((*this)[digit] != (digit % 2 == 0 ? fill >> 4 : fill & 0xFU)) return false;
    }
    return true;
  }
  uint64_t Word() const {
    uint64_t word = 0;
    for (int digit = 0; digit < size; ++digit) word = word << 4 | (*this)[digit];
    return word;
  }
};

class ValueReader {
 public:
  ValueReader(const Item& item, const CodePage& page, Column& column)
      : item_(item), page_(page), column_(column), is_integer_(TypeOf(item) == pb::COLUMN_TYPE_INT64) {}

  // Each adds one cell, unless it returns false.

  bool Text(Digits in) const {
    size_t size = in.byte_count();
    while (size > 0 && (in.bytes[size - 1] == 0 || in.bytes[size - 1] == page_.blank())) --size;
    const size_t start = column_.bytes.size();
    return EndText(start, page_.AppendUtf8({reinterpret_cast<const char*>(in.bytes), size}, column_.bytes)) ||
           (in.AllAre(kHighValue) && Null());
  }

  bool National(Digits in) const {
    size_t size = in.byte_count() / 2 * 2;
    while (size > 0 && in.bytes[size - 2] == 0 && (in.bytes[size - 1] & ~' ') == 0) size -= 2;
    const size_t start = column_.bytes.size();
    return EndText(start, AppendUtf16AsUtf8({reinterpret_cast<const char*>(in.bytes), size}, column_.bytes));
  }

  template <typename Unsigned>
  bool Zoned(Digits in) const {
    const int count = in.byte_count();
    // An unsigned item may have been given a positive sign.
    const int sign_at = item_.sign == Sign::kLeading ? 0 : count - 1;
    const unsigned zero = page_.is_ebcdic() ? 0xF0 : '0';
    const auto [sign, sign_digit] =
        item_.sign_separate ? SeparateSign(in.bytes[sign_at]) : EmbeddedSign(in.bytes[sign_at]);
    Unsigned magnitude = sign_at == 0 ? sign_digit : 0;
    bool sound = sign > 0 || (sign < 0 && item_.sign != Sign::kNone);
    for (int at = sign_at == 0 ? 1 : 0, end = at + count - 1; at < end; ++at) {
      const unsigned digit = in.bytes[at] - zero;
      sound &= digit <= 9;
      magnitude = magnitude * 10 + digit;
    }
    if (sign_at != 0 && !item_.sign_separate) magnitude = magnitude * 10 + sign_digit;
    return sound ? Number(magnitude, sign < 0) : Unset(in);
  }

  template <typename Unsigned>
  bool Packed(Digits in) const {
    const int sign_at = !item_.sign_separate ? -1 : item_.sign == Sign::kLeading ? 0 : in.size - 1;
    const unsigned sign = sign_at < 0 ? 0xF : in[sign_at];
    const bool negative = sign == 0xD || (sign == 0xB && item_.sign != Sign::kLeading);
    Unsigned magnitude = 0;
    // DMSII takes any sign but D for positive.
    bool sound = (sign > 9 || item_.sign == Sign::kLeading) && !(negative && item_.sign == Sign::kNone);
    for (int at = sign_at == 0 ? 1 : 0, end = sign_at > 0 ? sign_at : in.size; at < end; ++at) {
      sound &= in[at] <= 9;
      magnitude = magnitude * 10 + in[at];
    }
    if (item_.digits == kMaxItemDigits && in.size > kMaxItemDigits + 1) sound &= in[0] == 0;
    return sound ? Number(magnitude, negative) : Unset(in);
  }

  template <typename Unsigned>
  bool Binary(Digits in) const {
    const bool negative = item_.sign != Sign::kNone && in.bytes[item_.little_endian ? in.byte_count() - 1 : 0] >= 0x80;
    const Unsigned bits = Bytes<Unsigned>(in, negative ? ~Unsigned{0} : 0);
    return Number(negative ? -bits : bits, negative);
  }

  bool Float(Digits in) const {
    const uint64_t bits = Bytes(in, uint64_t{0});
    const int fraction_bits = 8 * (in.byte_count() - 1);
    if (item_.ibm_float) {
      // A sign, a power of 16 in excess of 64, and a fraction.
      const auto head = static_cast<int>(bits >> fraction_bits);
      const double magnitude = std::ldexp(static_cast<double>(bits & ((uint64_t{1} << fraction_bits) - 1)),
                                          4 * ((head & 0x7F) - 64) - fraction_bits);
      return Add(Cell::Float(Tag::kFloat64, head >= 0x80 ? -magnitude : magnitude));
    }
    return Add(in.byte_count() == 8 ? Cell::Float(Tag::kFloat64, std::bit_cast<double>(bits))
                                    : Cell::Float(Tag::kFloat32, std::bit_cast<float>(static_cast<uint32_t>(bits))));
  }

  // As NUMVAL-C reads it.
  bool Edited(Digits in) const {
    Wide magnitude = 0;
    int digits = 0;
    int decimals = -1;
    bool negative = false;
    const std::string text = Ascii(in);
    for (size_t at = 0; at < text.size(); ++at) {
      if (absl::ascii_isdigit(text[at])) {
        magnitude = magnitude * 10 + (text[at] - '0');
        ++digits;
        decimals += decimals >= 0 ? 1 : 0;
      } else if (text[at] == item_.point && item_.point != 0 && decimals < 0) {
        decimals = 0;
      } else if (text[at] == '-' || text.compare(at, 2, "CR") == 0 || text.compare(at, 2, "DB") == 0) {
        negative = true;
        at += text[at] == '-' ? 0 : 1;
      } else if (!std::string_view(" +$*/,.\xff").contains(text[at]) || text[at] == item_.point) {
        return Unset(in);
      }
    }
    if (digits == 0 && in.AllAre(kHighValue)) return Null();
    if (digits == 0) return item_.blank_is_zero || text.contains('*') ? Number(uint64_t{0}, false) : Unset(in);
    if (item_.point == 0)
      return digits <= kMaxItemDigits && !text.contains(item_.declared.contains('.') ? '\0' : '.') &&
             Number(magnitude, negative);
    for (decimals = std::max(decimals, 0); decimals < item_.scale; ++decimals, ++digits) magnitude *= 10;
    return digits <= kMaxItemDigits && Number(magnitude, negative, decimals);
  }

  bool EditedFloat(Digits in) const {
    std::string text = Ascii(in);
    std::erase(text, ' ');
    std::ranges::replace(text, ',', '.');
    double value = 0;
    return absl::SimpleAtod(text, &value) ? Add(Cell::Float(Tag::kFloat64, value)) : Unset(in);
  }

  // A sign, a signed power of 8, and a whole mantissa of 39 bits.
  bool DmsReal(Digits in) const {
    const uint64_t word = in.Word();
    const int exponent = static_cast<int>(word >> 39 & 0x3F) * ((word >> 45 & 1) != 0 ? -1 : 1);
    const double magnitude = std::ldexp(static_cast<double>(word & ((uint64_t{1} << 39) - 1)), 3 * exponent);
    const bool negative = (word >> 46 & 1) != 0;
    if (item_.digits == 0) return Add(Cell::Float(Tag::kFloat64, negative ? -magnitude : magnitude));
    return magnitude == std::floor(magnitude) && magnitude < 1e38 && Number(static_cast<Wide>(magnitude), negative);
  }

  bool Bits(Digits in) const {
    const auto value = static_cast<int64_t>(in.Word() >> item_.scale & ((uint64_t{1} << item_.digits) - 1));
    return Add(Cell::Word(item_.kind == Kind::kFlag ? Tag::kBoolean : Tag::kInteger, value));
  }

 private:
  bool Add(const Cell& cell) const {
    column_.Add(cell);
    return true;
  }
  bool Null() const { return Add(Cell()); }

  bool EndText(size_t start, bool converted) const {
    if (converted) column_.AddWord(Tag::kText, Column::Extent(start, column_.bytes.size() - start));
    return converted;
  }

  // For a number that does not read as one.
  bool Unset(Digits in) const {
    if (in.AllAre(page_.blank())) return item_.blank_is_zero ? Number(uint64_t{0}, false) : Null();
    return (in.AllAre(0) || in.AllAre(kHighValue)) && Null();
  }

  std::string Ascii(Digits in) const {
    std::string text(in.byte_count(), ' ');
    std::ranges::transform(in.bytes, in.bytes + text.size(), text.begin(),
                           [&](uint8_t byte) { return page_.Ascii(byte); });
    return text;
  }

  template <typename Unsigned>
  Unsigned Bytes(Digits in, Unsigned bits) const {
    for (int at = 0, count = in.byte_count(); at < count; ++at)
      bits = bits << 8 | in.bytes[item_.little_endian ? count - 1 - at : at];
    return bits;
  }

  // Each gives 1 or -1, or 0 for no sign; and the digit.
  std::pair<int, unsigned> SeparateSign(uint8_t byte) const {
    const char sign = page_.Ascii(byte);
    return {sign == '-' ? -1 : sign == '+' || sign == ' ' ? 1 : 0, 0};
  }
  std::pair<int, unsigned> EmbeddedSign(uint8_t byte) const {
    const unsigned zone = byte >> 4;
    const unsigned digit = byte & 0xF;
    if (page_.is_ebcdic()) return {digit > 9 || zone < 0xA ? 0 : zone == 0xD || zone == 0xB ? -1 : 1, digit};
    if (digit <= 9 && (zone == 3 || zone == 4 || zone == 7)) return {zone == 7 ? -1 : 1, digit};
    // What EBCDIC's signed digits become in translation.
    if (byte >= 'J' && byte <= 'R') return {-1, byte - 'I'};
    return {byte == '{' ? 1 : byte == '}' ? -1 : 0, 0};
  }

  template <typename Unsigned>
  bool Number(Unsigned magnitude, bool negative) const {
    return Number(magnitude, negative, item_.scale);
  }

  template <typename Unsigned>
  bool Number(Unsigned magnitude, bool negative, int scale) const {
    const Unsigned most = is_integer_ ? uint64_t{INT64_MAX} + (negative ? 1 : 0) : PowerOfTen(kShortDigits) - 1;
    if (scale < 0 || scale > kMaxShortScale || magnitude > most || (is_integer_ && scale > 0))
      return LongNumber(magnitude, negative, scale);
    column_.AddWord(is_integer_ ? Tag::kInteger : DecimalTag(scale),
                    static_cast<int64_t>(negative ? -magnitude : magnitude));
    return true;
  }

  bool LongNumber(Wide magnitude, bool negative, int scale) const {
    std::string text = fmt::format("{:0{}}", magnitude, std::max(scale, 0) + 1);
    if (scale > 0) text.insert(text.size() - scale, ".");
    if (scale < 0 && magnitude != 0) text.append(-scale, '0');
    if (negative && magnitude != 0) text.insert(0, "-");
    int64_t whole = 0;
    return is_integer_ ? absl::SimpleAtoi(text, &whole) && Add(Cell::Word(Tag::kInteger, whole))
                       : Add(DecimalCell(text));
  }

  const Item& item_;
  const CodePage& page_;
  Column& column_;
  const bool is_integer_;
};

bool IsDeclaredNull(const Item& item, const Cell& cell) {
  double declared = 0;
  double value = 0;
  const std::string text = ToText(cell);
  if (cell.tag != Tag::kText && absl::SimpleAtod(*item.null_value, &declared) && absl::SimpleAtod(text, &value))
    return declared == value;
  return text == *item.null_value;
}

template <bool (ValueReader::*read)(Digits) const>
const Slot* ReadAll(const Item& item, std::span<const Slot> slots, const ValueRules& rules, Column& column) {
  const ValueReader reader(item, rules.code_page, column);
  const bool is_display = item.kind == Kind::kText || item.kind == Kind::kZoned || item.kind == Kind::kEdited ||
                          item.kind == Kind::kEditedFloat;
  for (const Slot& slot : slots) {
    const int offset = item.offset + slot.shift;
    const Digits in = {slot.bytes + std::clamp(offset, 0, slot.size) / kDigitsPerByte, offset % kDigitsPerByte,
                       std::min(item.size, (is_display ? slot.size : slot.stored_size) - offset)};
    // What there is of a text is still text.
    const bool within =
        offset >= 0 && (in.size == item.size || (rules.lenient && item.kind == Kind::kText && in.size > 0));
    if (!slot.present) {
      column.AddWord(rules.absent, 0);
    } else if (within && item.null_fill && in.AllAre(*item.null_fill)) {
      column.AddWord(Tag::kNull, 0);
    } else if (!within || !(reader.*read)(in)) {
      if (!rules.lenient) return &slot;
      column.AddWord(Tag::kNull, 0);
    } else if (item.null_value && IsDeclaredNull(item, column.At(column.size() - 1))) {
      column.tags.back() = Tag::kNull;
      column.words.back() = 0;
    }
  }
  return nullptr;
}

}  // namespace

pb::ColumnType TypeOf(const Item& item) {
  if (item.kind == Kind::kText || item.kind == Kind::kNational) return pb::COLUMN_TYPE_TEXT;
  if (item.kind == Kind::kFlag) return pb::COLUMN_TYPE_BOOLEAN;
  if (item.kind == Kind::kBits) return pb::COLUMN_TYPE_INT64;
  // IBM's short floats have a wider range than IEEE's.
  if (item.kind == Kind::kFloat && item.size == 4 * kDigitsPerByte && !item.ibm_float) return pb::COLUMN_TYPE_FLOAT32;
  if (item.kind == Kind::kFloat || item.kind == Kind::kEditedFloat || (item.kind == Kind::kDmsReal && item.digits == 0))
    return pb::COLUMN_TYPE_FLOAT64;
  const bool is_int64 =
      item.kind == Kind::kBinary && item.size == 8 * kDigitsPerByte && item.sign != Sign::kNone && item.scale == 0;
  return is_int64 || (item.scale <= 0 && item.digits - item.scale <= kShortDigits) ? pb::COLUMN_TYPE_INT64
                                                                                   : pb::COLUMN_TYPE_DECIMAL;
}

const Slot* DecodeValues(const Item& item, std::span<const Slot> slots, const ValueRules& rules, Column& column) {
  const bool is_short = item.kind == Kind::kBinary ? item.size <= 8 * kDigitsPerByte : item.digits <= kShortDigits;
  const auto read = [&] {
    switch (item.kind) {
      case Kind::kNational:
        return &ReadAll<&ValueReader::National>;
      case Kind::kZoned:
        return is_short ? &ReadAll<&ValueReader::Zoned<uint64_t>> : &ReadAll<&ValueReader::Zoned<Wide>>;
      case Kind::kPacked:
        return is_short ? &ReadAll<&ValueReader::Packed<uint64_t>> : &ReadAll<&ValueReader::Packed<Wide>>;
      case Kind::kBinary:
        return is_short ? &ReadAll<&ValueReader::Binary<uint64_t>> : &ReadAll<&ValueReader::Binary<Wide>>;
      case Kind::kFloat:
        return &ReadAll<&ValueReader::Float>;
      case Kind::kEdited:
        return &ReadAll<&ValueReader::Edited>;
      case Kind::kEditedFloat:
        return &ReadAll<&ValueReader::EditedFloat>;
      case Kind::kDmsReal:
        return &ReadAll<&ValueReader::DmsReal>;
      case Kind::kBits:
      case Kind::kFlag:
        return &ReadAll<&ValueReader::Bits>;
      default:
        return &ReadAll<&ValueReader::Text>;
    }
  }();
  const size_t first_row = column.size();
  std::vector<uint32_t> left;
  if (!DecodeQuickly(item, slots, rules.code_page, column, left)) return read(item, slots, rules, column);
  // Each is read to the column's end, and moved from there.
  for (const uint32_t row : left) {
    if (const Slot* bad = read(item, slots.subspan(row, 1), rules, column)) return bad;
    column.tags[first_row + row] = column.tags.back();
    column.words[first_row + row] = column.words.back();
    column.tags.pop_back();
    column.words.pop_back();
  }
  return nullptr;
}

}  // namespace dbe
