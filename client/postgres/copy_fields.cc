#include "client/postgres/copy_fields.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "audit/value_text.h"
#include "platform/big_endian.h"
#include "platform/text.h"
#include "sql/copy_text.h"

namespace dbe {
namespace {

// Text can hold neither a zero byte nor anything that is not UTF-8. The first becomes U+2400, the symbol for null,
// and a value with the second is written as bytes are.
std::string_view StorableText(const Cell& cell, std::string& storage) {
  if (cell.tag == Tag::kBytes || !IsUtf8(cell.bytes)) {
    AppendPostgresText(Cell::Bytes(Tag::kBytes, cell.bytes), storage);
    return storage;
  }
  if (!cell.bytes.contains('\0')) return cell.bytes;
  return storage = absl::StrReplaceAll(Absl(cell.bytes), {{absl::string_view("\0", 1), "\u2400"}});
}

template <typename Integer>
void AppendWord(const Cell& cell, std::string& out) {
  AppendBigEndian(out, uint32_t{sizeof(Integer)}, static_cast<Integer>(cell.word));
}

void AppendFloat(const Cell& cell, std::string& out) {
  AppendBigEndian(out, uint32_t{4}, std::bit_cast<uint32_t>(static_cast<float>(cell.real())));
}

void AppendDate(const Cell& cell, std::string& out) {
  AppendWord<int32_t>(Cell::Word(cell.tag, std::clamp<int64_t>(cell.word, INT32_MIN, INT32_MAX)), out);
}

void AppendBytes(const Cell& cell, std::string& out) {
  AppendBigEndian(out, static_cast<uint32_t>(cell.bytes.size()));
  out += cell.bytes;
}

void AppendString(const Cell& cell, std::string& out) {
  std::string storage;
  AppendBytes(Cell::Bytes(Tag::kBytes, StorableText(cell, storage)), out);
}

void AppendJsonb(const Cell& cell, std::string& out) {
  constexpr uint8_t kVersion = 1;
  AppendBigEndian(out, static_cast<uint32_t>(cell.bytes.size() + 1), kVersion);
  out += cell.bytes;
}

void AppendUuid(const Cell& cell, std::string& out) {
  AppendBytes(Cell::Bytes(Tag::kBytes, absl::HexStringToBytes(absl::StrReplaceAll(Absl(cell.bytes), {{"-", ""}}))),
              out);
}

// Digits in base 10,000, with the point between two of them.
void AppendDigits(uint16_t sign, std::string_view digits, size_t scale, std::string& out) {
  const size_t fraction_groups = (scale + 3) / 4;
  const size_t padded = digits.size() + 4 * fraction_groups - scale;
  const size_t groups = (padded + 3) / 4;
  AppendBigEndian(out, static_cast<uint32_t>(8 + 2 * groups), static_cast<uint16_t>(groups),
                  static_cast<int16_t>(groups - fraction_groups - 1), sign, static_cast<uint16_t>(scale));
  int group = 0;
  for (size_t at = 0; at < padded; ++at) {
    group = 10 * group + (at < digits.size() ? digits[at] - '0' : 0);
    if ((padded - at) % 4 == 1) AppendBigEndian(out, static_cast<uint16_t>(std::exchange(group, 0)));
  }
}

void AppendDecimal(const Cell& cell, std::string& out) {
  constexpr uint16_t kNegative = 0x4000;
  if (cell.tag != Tag::kLongDecimal) {
    const fmt::format_int digits(std::abs(cell.word));
    AppendDigits(cell.word < 0 ? kNegative : 0, {digits.data(), digits.size()}, ScaleOf(cell.tag), out);
  } else if (cell.bytes == "NaN" || cell.bytes.ends_with("Infinity")) {
    AppendDigits(cell.bytes == "NaN" ? 0xC000 : cell.bytes == "Infinity" ? 0xD000 : 0xF000, "", 0, out);
  } else {
    const size_t point = cell.bytes.find('.');
    AppendDigits(cell.bytes.starts_with('-') ? kNegative : 0,
                 absl::StrReplaceAll(Absl(cell.bytes), {{"-", ""}, {".", ""}}),
                 point == std::string_view::npos ? 0 : cell.bytes.size() - point - 1, out);
  }
}

struct BinaryForm {
  pb::ColumnType source_type;
  std::string_view target_type;
  void (*append)(const Cell&, std::string&);
};

constexpr auto kBinaryForms = std::to_array<BinaryForm>({
    {pb::COLUMN_TYPE_BOOLEAN, "boolean", AppendWord<int8_t>},
    {pb::COLUMN_TYPE_INT16, "smallint", AppendWord<int16_t>},
    {pb::COLUMN_TYPE_INT32, "integer", AppendWord<int32_t>},
    {pb::COLUMN_TYPE_INT64, "bigint", AppendWord<int64_t>},
    {pb::COLUMN_TYPE_DECIMAL, "numeric", AppendDecimal},
    {pb::COLUMN_TYPE_FLOAT32, "real", AppendFloat},
    {pb::COLUMN_TYPE_FLOAT64, "double precision", AppendWord<int64_t>},
    {pb::COLUMN_TYPE_TEXT, "text", AppendString},
    {pb::COLUMN_TYPE_TEXT, "character varying", AppendString},
    {pb::COLUMN_TYPE_PADDED_TEXT, "bpchar", AppendString},
    {pb::COLUMN_TYPE_BYTES, "bytea", AppendBytes},
    {pb::COLUMN_TYPE_DATE, "date", AppendDate},
    {pb::COLUMN_TYPE_TIME, "time without time zone", AppendWord<int64_t>},
    {pb::COLUMN_TYPE_TIMESTAMP, "timestamp without time zone", AppendWord<int64_t>},
    {pb::COLUMN_TYPE_TIMESTAMP_TZ, "timestamp with time zone", AppendWord<int64_t>},
    {pb::COLUMN_TYPE_UUID, "uuid", AppendUuid},
    {pb::COLUMN_TYPE_OTHER, "json", AppendString},
    {pb::COLUMN_TYPE_OTHER, "jsonb", AppendJsonb},
});

}  // namespace

std::string_view InputText(const Cell& cell, std::string& storage) {
  if (HasBytes(cell.tag)) return StorableText(cell, storage);
  AppendPostgresText(cell, storage);
  return storage;
}

void AppendTextField(const Cell& cell, std::string& out) {
  if (cell.tag <= Tag::kNotSent) {
    out += postgres::kCopyNull;
  } else if (cell.tag == Tag::kText || cell.tag == Tag::kBytes) {
    std::string storage;
    postgres::AppendCopyField(StorableText(cell, storage), out);
  } else {
    AppendPostgresText(cell, out);
  }
}

std::optional<BinaryRowFormat> BinaryRowFormat::For(const TargetTable& table) {
  const Layout& layout = *table.place.layout;
  if (layout.engine() != "postgresql") return std::nullopt;
  BinaryRowFormat format;
  for (const TargetColumn& column : table.columns) {
    const auto* form = std::ranges::find(kBinaryForms, column.bare_type, &BinaryForm::target_type);
    if (form == kBinaryForms.end() || form->source_type != layout.columns(static_cast<int>(column.source)).type())
      return std::nullopt;
    format.fields_.push_back({column.source, form->append});
  }
  return format;
}

void BinaryRowFormat::Append(const Images& images, uint32_t row, std::string& out) const {
  AppendBigEndian(out, static_cast<uint16_t>(fields_.size()));
  for (const Field& field : fields_) {
    const Cell cell = images.columns[field.source].At(row);
    cell.tag <= Tag::kNotSent ? AppendBigEndian(out, int32_t{-1}) : field.append(cell, out);
  }
}

}  // namespace dbe
