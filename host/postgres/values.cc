#include "host/postgres/values.h"

#include <absl/strings/escaping.h>

#include <algorithm>

#include "audit/value_text.h"
#include "host/postgres/wire.h"
#include "platform/text.h"

namespace dbe {
namespace {

bool AddIfAny(const std::optional<Cell>& cell, Column& out) {
  if (cell) out.Add(*cell);
  return cell.has_value();
}

template <typename Float>
std::optional<Cell> FloatCell(Tag tag, std::string_view text) {
  const std::optional<Float> number = ParseNumber<Float>(text);
  return number ? std::optional(Cell::Float(tag, *number)) : std::nullopt;
}

// A sign, a scale, and digits in base 10,000 of which the first has the given weight.
bool AddBinaryDecimal(std::string_view bytes, Column& out) {
  WireReader in(bytes);
  const int count = in.Read<uint16_t>();
  const int weight = in.Read<int16_t>();
  const auto sign = in.Read<uint16_t>();
  const int scale = in.Read<uint16_t>();
  if (!in.sound() || std::ssize(in.rest()) != ptrdiff_t{2} * count) return false;
  if (sign >= 0xC000) {
    out.AddBytes(Tag::kLongDecimal, sign == 0xC000 ? "NaN" : sign == 0xD000 ? "Infinity" : "-Infinity");
    return true;
  }
  const auto group = [&](int power) {
    return power <= weight && weight - power < count ? in.Read<uint16_t>() % 10'000 : 0;
  };
  const int fraction_groups = (scale + 3) / 4;
  const int top = std::max(weight, 0);
  if (top + 1 + fraction_groups <= 4) {
    int64_t word = 0;
    for (int power = top; power >= -fraction_groups; --power) word = word * 10'000 + group(power);
    for (int excess = 4 * fraction_groups - scale; excess > 0; --excess) word /= 10;
    out.AddWord(DecimalTag(scale), sign == 0 ? word : -word);
    return true;
  }
  std::string text = fmt::format("{}{}", sign == 0 ? "" : "-", group(top));
  for (int power = top - 1; power >= -fraction_groups; --power)
    text += fmt::format("{}{:04}", power == -1 ? "." : "", group(power));
  text.resize(text.size() - (4 * fraction_groups - scale));
  out.Add(DecimalCell(text));
  return true;
}

template <typename Integer>
bool AddBinaryWord(Tag tag, std::string_view bytes, Column& out) {
  out.AddWord(tag, WireReader(bytes).Read<Integer>());
  return bytes.size() == sizeof(Integer);
}

}  // namespace

pb::ColumnType PostgresType(uint32_t oid, bool is_enum) {
  static const absl::flat_hash_map<uint32_t, pb::ColumnType> kBuiltIn = {
      {16, pb::COLUMN_TYPE_BOOLEAN},       {17, pb::COLUMN_TYPE_BYTES},       {19, pb::COLUMN_TYPE_TEXT},
      {20, pb::COLUMN_TYPE_INT64},         {21, pb::COLUMN_TYPE_INT16},       {23, pb::COLUMN_TYPE_INT32},
      {25, pb::COLUMN_TYPE_TEXT},          {700, pb::COLUMN_TYPE_FLOAT32},    {701, pb::COLUMN_TYPE_FLOAT64},
      {1042, pb::COLUMN_TYPE_PADDED_TEXT}, {1043, pb::COLUMN_TYPE_TEXT},      {1082, pb::COLUMN_TYPE_DATE},
      {1083, pb::COLUMN_TYPE_TIME},        {1114, pb::COLUMN_TYPE_TIMESTAMP}, {1184, pb::COLUMN_TYPE_TIMESTAMP_TZ},
      {1700, pb::COLUMN_TYPE_DECIMAL},     {2950, pb::COLUMN_TYPE_UUID}};
  const auto found = kBuiltIn.find(oid);
  return found != kBuiltIn.end() ? found->second : is_enum ? pb::COLUMN_TYPE_ENUM : pb::COLUMN_TYPE_OTHER;
}

bool HasKnownBinaryForm(const pb::Column& column) {
  return column.type() != pb::COLUMN_TYPE_OTHER || column.declared_type() == "json" ||
         column.declared_type() == "jsonb";
}

bool HasKnownBinaryForms(const Layout& layout) { return std::ranges::all_of(layout.columns(), HasKnownBinaryForm); }

bool AddTextValue(const pb::Column& column, std::string_view text, Column& out) {
  const Tag tag = TagOf(column.type());
  switch (tag) {
    case Tag::kText:
      out.AddBytes(tag, text);
      return true;
    case Tag::kBytes:
      out.AddBytes(tag, absl::HexStringToBytes(absl::ClippedSubstr(Absl(text), 2)));
      return text.starts_with("\\x");
    case Tag::kBoolean:
      out.AddWord(tag, int64_t{text == "t"});
      return true;
    case Tag::kInteger: {
      const std::optional<int64_t> number = ParseNumber<int64_t>(text);
      out.AddWord(tag, number.value_or(0));
      return number.has_value();
    }
    case Tag::kDecimal:
      return AddIfAny(DecimalCell(text), out);
    case Tag::kFloat32:
      return AddIfAny(FloatCell<float>(tag, text), out);
    case Tag::kFloat64:
      return AddIfAny(FloatCell<double>(tag, text), out);
    default:
      return AddIfAny(ParseTime(tag, text), out);
  }
}

bool AddBinaryValue(const pb::Column& column, std::string_view bytes, Column& out) {
  switch (column.type()) {
    case pb::COLUMN_TYPE_BOOLEAN:
      return AddBinaryWord<uint8_t>(Tag::kBoolean, bytes, out);
    case pb::COLUMN_TYPE_INT16:
      return AddBinaryWord<int16_t>(Tag::kInteger, bytes, out);
    case pb::COLUMN_TYPE_INT32:
      return AddBinaryWord<int32_t>(Tag::kInteger, bytes, out);
    case pb::COLUMN_TYPE_INT64:
    case pb::COLUMN_TYPE_FLOAT64:
    case pb::COLUMN_TYPE_TIME:
    case pb::COLUMN_TYPE_TIMESTAMP:
    case pb::COLUMN_TYPE_TIMESTAMP_TZ:
      return AddBinaryWord<int64_t>(TagOf(column.type()), bytes, out);
    case pb::COLUMN_TYPE_FLOAT32:
      out.Add(Cell::Float(Tag::kFloat32, std::bit_cast<float>(WireReader(bytes).Read<uint32_t>())));
      return bytes.size() == sizeof(float);
    case pb::COLUMN_TYPE_DATE: {
      const auto days = WireReader(bytes).Read<int32_t>();
      out.AddWord(Tag::kDate, days == INT32_MAX ? kInfinity : days == INT32_MIN ? kMinusInfinity : days);
      return bytes.size() == sizeof days;
    }
    case pb::COLUMN_TYPE_DECIMAL:
      return AddBinaryDecimal(bytes, out);
    case pb::COLUMN_TYPE_UUID:
      if (bytes.size() != 16) return false;
      out.AddBytes(Tag::kText, UuidText(absl::BytesToHexString(Absl(bytes))));
      return true;
    case pb::COLUMN_TYPE_OTHER:
      // jsonb is its text after a version byte.
      if (column.declared_type() == "jsonb" && !bytes.starts_with('\1')) return false;
      out.AddBytes(Tag::kText, bytes.substr(column.declared_type() == "jsonb" ? 1 : 0));
      return HasKnownBinaryForm(column);
    default:
      out.AddBytes(TagOf(column.type()), bytes);
      return true;
  }
}

}  // namespace dbe
