#include "audit/json.h"

#include <absl/strings/escaping.h>

#include <cmath>

#include "audit/value_text.h"
#include "platform/text.h"

namespace dbe {

void JsonLines::Value(const Cell& cell) {
  if (cell.tag == Tag::kNull) return Null();
  if (cell.tag == Tag::kInteger) return Integer(cell.word);
  if (cell.tag == Tag::kBoolean) return Boolean(cell.word != 0);
  if (cell.tag == Tag::kText && IsUtf8(cell.bytes)) return Text(cell.bytes);
  scratch_.clear();
  if (cell.tag == Tag::kText || cell.tag == Tag::kBytes) {
    absl::Base64Escape(Absl(cell.bytes), &scratch_);
  } else {
    AppendText(cell, scratch_);
  }
  if (!IsFloat(cell.tag) || !std::isfinite(cell.real())) return Text(scratch_);
  // Readers take a bare "-0" or "5" for an integer.
  if (scratch_.find_first_of(".e") == std::string::npos) scratch_ += ".0";
  writer_.RawValue(scratch_.data(), scratch_.size(), rapidjson::kNumberType);
}

void JsonLines::Image(const Images& images, uint32_t row) {
  Object([&] {
    for (int column = 0; column < images.layout->columns_size(); ++column) {
      const Cell cell = images.columns[column].At(row);
      if (cell.tag != Tag::kNotSent) Key(images.layout->columns(column).name()).Value(cell);
    }
  });
}

void JsonLines::ColumnsAndKey(const Layout& layout) {
  Key("columns").Array(layout.columns(), [&](const pb::Column& column) {
    Object([&] {
      Key("name").Text(column.name());
      Key("type").Text(TypeName(column.type()));
      Key("declared_type").Text(column.declared_type());
      Key("not_null").Boolean(column.not_null());
      if (column.size_bits() == 0) return;
      // In bytes; a DMSII item may have half of one.
      for (const auto& [name, bits] :
           {std::pair("offset", column.offset_bits()), std::pair("size", column.size_bits())}) {
        Key(name).Value(bits % 8 == 0 ? Cell::Word(Tag::kInteger, bits / 8) : Cell::Float(Tag::kFloat64, bits / 8.0));
      }
    });
  });
  Key("key").Array(layout.key(), [&](uint32_t column) { Text(layout.columns(static_cast<int>(column)).name()); });
}

void JsonLines::LayoutMembers(const Layout& layout) {
  Key("dataset").Text(layout.dataset());
  ColumnsAndKey(layout);
}

void JsonLines::UpdateMembers(const Batch& batch, const Update& update) {
  const Images& images = batch.images[update.images];
  Key("type").Text(UpdateTypeName(update.type));
  Key("dataset").Text(images.layout->dataset());
  Key("location").Text(batch.LocationOf(update).ToString());
  if (const pb::Origin* origin = batch.OriginOf(update)) {
    Key("origin").Object([&] {
      if (!origin->writer().empty()) Key("writer").Text(origin->writer());
      if (!origin->site().empty()) Key("site").Text(origin->site());
      if (const int64_t version = batch.StampOf(update).version; version > 0)
        Key("time").Value(TimeCell(absl::FromUnixMicros(version)));
    });
  }
  if (HasBefore(update.type)) Key("before").Image(images, update.before_row());
  if (HasAfter(update.type)) Key("after").Image(images, update.after_row());
  if (update.type == UpdateType::kLayout) ColumnsAndKey(*images.layout);
}

void JsonLines::EndLine() {
  buffer_.Put('\n');
  writer_.Reset(buffer_);
}

}  // namespace dbe
