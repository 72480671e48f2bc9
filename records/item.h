// A record as a tree of items. Copybooks and DASDL both compile to it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dbe {

// Offsets and sizes count digits of four bits, since DMSII items need not start on a byte.
inline constexpr int kDigitsPerByte = 2;
inline constexpr int kMaxRecordFileBytes = 1 << 20;  // Of one record.
inline constexpr int kMaxItemDigits = 38;
inline constexpr int kMaxItemDepth = 50;

struct Item {
  enum class Kind {
    kGroup,
    kText,
    kNational,  // UTF-16, big-endian.
    kZoned,
    kPacked,
    kBinary,
    kFloat,
    kEdited,
    kEditedFloat,
    kDmsReal,
    kBits,  // `digits` bits, `scale` bits from the item's end.
    kFlag,  // One such bit.
  };
  enum class Sign { kNone, kTrailing, kLeading };

  std::string name;  // As a column would have it; empty for a filler.
  std::string declared;
  std::string place;  // "FILE, line 3, column 12".
  Kind kind = Kind::kGroup;
  int offset = 0;  // From the record's start, when every OCCURS is full.
  int size = 0;    // Of one occurrence.

  int digits = 0;
  int scale = 0;  // Negative for zeros that are implied at the end.
  Sign sign = Sign::kNone;
  bool sign_separate = false;  // Zoned: a character of its own. Packed: has a sign digit even if unsigned.
  bool little_endian = false;
  bool ibm_float = false;
  char point = 0;  // Of an edited picture; 0 if it is implied.
  bool blank_is_zero = false;
  // DMSII: the digits that mean null, repeated over the item, or the value that does.
  std::optional<uint8_t> null_fill;
  std::optional<std::string> null_value;

  int occurs = 0;                         // 0 if it has no OCCURS.
  std::vector<std::string> depending_on;  // A name, then its qualifiers.
  bool redefines = false;                 // It lies over the item before it.
  bool hidden = false;                    // It can be named in conditions, and is in no data set.
  std::string alias;                      // The column's name, if not `name`.
  std::vector<Item> children;

  int extent() const { return size * (occurs == 0 ? 1 : occurs); }
};

// One kind of record, as a layout file describes it.
struct RecordDescription {
  std::string name;
  Item root;
  std::vector<std::string> key;
  // Conditions are in the filter language.
  std::vector<std::pair<std::string, std::string>> types;  // Alternatives, each with its condition.
  std::string skip;
};

}  // namespace dbe
