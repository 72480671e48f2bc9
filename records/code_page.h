// A record file's character set, from ICU.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "platform/byte_map.h"
#include "platform/status.h"

namespace dbe {

class CodePage {
 public:
  // "cp037", "IBM-1047", "1140", "ascii", "utf-8", or any other name that ICU has for a set of one byte a character.
  static StatusOr<CodePage> Open(const std::string& name);

  bool is_ebcdic() const { return blank_ == 0x40; }
  uint8_t blank() const { return blank_; }
  // '\xff' for a character outside ASCII.
  char Ascii(uint8_t byte) const { return ascii_[byte]; }

  // The same for all of `bytes`. False if some character is outside ASCII.
  bool ToAscii(std::span<char> bytes) const { return !MapBytes(ascii_, bytes); }

  // Both are false, leaving `out` longer, if a character does not convert.
  bool AppendUtf8(std::string_view bytes, std::string& out) const;
  bool AppendEncoded(std::string_view utf8, std::string& out) const;

 private:
  bool is_utf8_ = false;
  uint8_t blank_ = ' ';
  std::array<char, 256> ascii_ = {};
  std::map<std::string, char, std::less<>> bytes_;  // By character, for those outside ASCII.
  std::array<std::optional<char>, 128> ascii_bytes_;
  std::array<std::string, 256> utf8_;  // Empty for a byte that is no character.
};

// False if it is malformed.
bool AppendUtf16AsUtf8(std::string_view big_endian, std::string& out);

}  // namespace dbe
