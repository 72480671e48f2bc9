// Protobuf fields written straight to bytes. Building a row's maps as objects first takes several times as long.
#pragma once

#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <string>
#include <string_view>

namespace dbe {

class WireFields {
 public:
  std::string_view bytes() const { return bytes_; }
  void Clear() { bytes_.clear(); }

  void Unsigned(int field, uint64_t value) { Add(Wire::WriteUInt64ToArray(field, value, head_.data())); }
  void Signed(int field, int64_t value) { Add(Wire::WriteSInt64ToArray(field, value, head_.data())); }
  void Double(int field, double value) { Add(Wire::WriteDoubleToArray(field, value, head_.data())); }

  // Also for text and for a nested message.
  void Bytes(int field, std::string_view value) {
    uint8_t* size = Wire::WriteTagToArray(field, Wire::WIRETYPE_LENGTH_DELIMITED, head_.data());
    Add(Wire::WriteUInt64NoTagToArray(value.size(), size));
    bytes_ += value;
  }

 private:
  using Wire = google::protobuf::internal::WireFormatLite;

  void Add(const uint8_t* end) { bytes_.append(reinterpret_cast<const char*>(head_.data()), end - head_.data()); }

  std::array<uint8_t, 16> head_ = {};
  std::string bytes_;
};

}  // namespace dbe
