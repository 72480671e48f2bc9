#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "platform/big_endian.h"

namespace dbe {

// A position in the write-ahead log.
using Lsn = uint64_t;

// Reads PostgreSQL's big-endian messages. Past the end it gives zeros and empty text, and is no longer sound.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool sound() const { return sound_; }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(size_t size) {
    sound_ &= size <= rest_.size();
    const std::string_view bytes = rest_.substr(0, sound_ ? size : 0);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  template <typename Integer>
  Integer Read() {
    const std::string_view bytes = Bytes(sizeof(Integer));
    return sound_ ? ReadBigEndian<Integer>(bytes) : 0;
  }

  // Ends at a zero byte.
  std::string_view Text() {
    const std::string_view text = Bytes(rest_.find('\0'));
    Bytes(1);
    return text;
  }

 private:
  std::string_view rest_;
  bool sound_ = true;
};

}  // namespace dbe
