// The JSON forms that users see.
#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <string>
#include <string_view>

#include "audit/batch.h"

namespace dbe {

// Writes JSON values, one a line. A nested call writes the value of the key before it.
class JsonLines {
 public:
  JsonLines() : writer_(buffer_) {}

  template <typename Members>
  void Object(Members members) {
    writer_.StartObject();
    members();
    writer_.EndObject();
  }

  template <typename Range, typename Item>
  void Array(const Range& range, Item item) {
    writer_.StartArray();
    for (const auto& element : range) item(element);
    writer_.EndArray();
  }

  JsonLines& Key(std::string_view key) {
    Text(key);
    return *this;
  }
  void Text(std::string_view text) {
    writer_.String(text.empty() ? "" : text.data(), static_cast<unsigned>(text.size()));
  }
  void Integer(int64_t number) { writer_.Int64(number); }
  void Unsigned(uint64_t number) { writer_.Uint64(number); }
  void Boolean(bool truth) { writer_.Bool(truth); }

  void Null() { writer_.Null(); }
  // A value that is JSON already.
  void Raw(std::string_view json) { writer_.RawValue(json.data(), json.size(), rapidjson::kObjectType); }
  void Value(const Cell& cell);
  void Image(const Images& images, uint32_t row);

  // The members that describe a layout or an update, for use inside Object.
  void LayoutMembers(const Layout& layout);
  void UpdateMembers(const Batch& batch, const Update& update);

  void EndLine();
  std::string_view text() const { return {buffer_.GetString(), buffer_.GetSize()}; }
  void Clear() {
    buffer_.Clear();
    writer_.Reset(buffer_);
  }

 private:
  void ColumnsAndKey(const Layout& layout);

  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer> writer_;
  std::string scratch_;
};

}  // namespace dbe
