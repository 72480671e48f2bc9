#include "filter/literal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

#include "audit/sqlite_cell.h"
#include "audit/value_text.h"
#include "filter/decimal.h"
#include "platform/text.h"

namespace dbe {
namespace {

struct NamedType {
  std::string_view name;
  pb::ColumnType type;
};

constexpr std::array<NamedType, 13> kTypeNames = {{{"bool", pb::COLUMN_TYPE_BOOLEAN},
                                                   {"int2", pb::COLUMN_TYPE_INT16},
                                                   {"int4", pb::COLUMN_TYPE_INT32},
                                                   {"int8", pb::COLUMN_TYPE_INT64},
                                                   {"numeric", pb::COLUMN_TYPE_DECIMAL},
                                                   {"float4", pb::COLUMN_TYPE_FLOAT32},
                                                   {"float8", pb::COLUMN_TYPE_FLOAT64},
                                                   {"text", pb::COLUMN_TYPE_TEXT},
                                                   {"date", pb::COLUMN_TYPE_DATE},
                                                   {"time", pb::COLUMN_TYPE_TIME},
                                                   {"timestamp", pb::COLUMN_TYPE_TIMESTAMP},
                                                   {"timestamptz", pb::COLUMN_TYPE_TIMESTAMP_TZ},
                                                   {"uuid", pb::COLUMN_TYPE_UUID}}};

bool IsHex(std::string_view text) { return text.size() % 2 == 0 && std::ranges::all_of(text, absl::ascii_isxdigit); }

std::optional<Cell> ReadBoolean(const std::string& text) {
  bool truth = text == "on";
  if (!truth && text != "off" && !absl::SimpleAtob(text, &truth)) return std::nullopt;
  return Cell::Word(Tag::kBoolean, int64_t{truth});
}

std::optional<Cell> ReadInteger(const std::string& text, pb::ColumnType type) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || !FitsInteger(type, number)) return std::nullopt;
  return Cell::Word(Tag::kInteger, number);
}

template <typename Float>
std::optional<Cell> ReadFloat(Tag tag, const std::string& text) {
  const std::optional<Float> number = ParseNumber<Float>(text.starts_with('+') ? text.substr(1) : text);
  return number ? std::optional(Cell::Float(tag, *number)) : std::nullopt;
}

// `storage` holds the bytes of the result.
std::optional<Cell> Read(std::string_view text, pb::ColumnType type, std::string& storage) {
  const Tag tag = TagOf(type);
  storage = Trimmed(text);
  if (IsIntegerType(type)) return ReadInteger(storage, type);
  switch (type) {
    case pb::COLUMN_TYPE_BOOLEAN:
      return ReadBoolean(Lower(storage));
    case pb::COLUMN_TYPE_DECIMAL:
      storage = PlainDecimal(text).value_or("");
      return storage.empty() ? std::nullopt : std::optional(DecimalCell(storage));
    case pb::COLUMN_TYPE_FLOAT32:
      return ReadFloat<float>(tag, storage);
    case pb::COLUMN_TYPE_FLOAT64:
      return ReadFloat<double>(tag, storage);
    case pb::COLUMN_TYPE_BYTES:
      if (!text.starts_with("\\x"))
        return text.find('\\') == text.npos ? std::optional(Cell::Bytes(tag, text)) : std::nullopt;
      if (!IsHex(text.substr(2))) return std::nullopt;
      storage = absl::HexStringToBytes(Absl(text.substr(2)));
      return Cell::Bytes(tag, storage);
    case pb::COLUMN_TYPE_UUID:
      storage = Lower(absl::StrReplaceAll(storage, {{"-", ""}, {"{", ""}, {"}", ""}}));
      if (storage.size() != 32 || !IsHex(storage)) return std::nullopt;
      storage = UuidText(storage);
      return Cell::Bytes(tag, storage);
    default:
      return tag == Tag::kText ? Cell::Bytes(tag, text) : ParseTime(tag, storage);
  }
}

}  // namespace

std::optional<pb::ColumnType> CastTarget(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, name == "varchar" ? "text" : name, &NamedType::name);
  return found == kTypeNames.end() ? std::nullopt : std::optional(found->type);
}

std::string DeclaredType(pb::ColumnType type, std::string_view engine) {
  if (engine == "sqlite") return std::string(SqliteTypeFor(type));
  const auto* found = std::ranges::find(kTypeNames, type, &NamedType::type);
  return std::string(found == kTypeNames.end() ? "text" : found->name);
}

pb::ColumnType TypeOfNumber(const std::string& text) {
  if (ParseNumber<int32_t>(text)) return pb::COLUMN_TYPE_INT32;
  return ParseNumber<int64_t>(text) ? pb::COLUMN_TYPE_INT64 : pb::COLUMN_TYPE_DECIMAL;
}

bool AddLiteral(std::string_view text, pb::ColumnType type, Column& out) {
  std::string storage;
  const std::optional<Cell> cell = Read(text, type, storage);
  if (cell) out.Add(*cell);
  return cell.has_value();
}

}  // namespace dbe
