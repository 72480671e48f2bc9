// Typed values, held a column at a time.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dbe {

// What a cell is, and so what its 64-bit word means. These numbers are stored: see docs/format.md.
// Each cell has its own tag because SQLite lets any column hold any type.
enum class Tag : uint8_t {
  kNull = 0,
  kNotSent = 1,
  kBoolean = 2,
  kInteger = 3,
  kFloat64 = 4,      // The bits of a double.
  kFloat32 = 5,      // The same, widened from a float.
  kDate = 6,         // Days since 2000-01-01.
  kTime = 7,         // Microseconds since midnight.
  kTimestamp = 8,    // Microseconds since 2000-01-01, an epoch from which all of PostgreSQL's times fit.
  kTimestampTz = 9,  // The same, in UTC.
  kText = 10,
  kBytes = 11,
  kLongDecimal = 12,  // Digits as text, for what kDecimal cannot hold: long numbers, NaN and the infinities.
  kDecimal = 32,      // Plus the scale. The word is the value times ten to the scale.
};

inline constexpr int kMaxShortScale = 18;
// For dates and timestamps.
inline constexpr int64_t kInfinity = INT64_MAX;
inline constexpr int64_t kMinusInfinity = INT64_MIN;

constexpr Tag DecimalTag(int scale) { return static_cast<Tag>(static_cast<int>(Tag::kDecimal) + scale); }
constexpr bool IsShortDecimal(Tag tag) { return tag >= Tag::kDecimal; }
constexpr int ScaleOf(Tag tag) {
  return IsShortDecimal(tag) ? static_cast<int>(tag) - static_cast<int>(Tag::kDecimal) : 0;
}
constexpr bool HasBytes(Tag tag) { return tag >= Tag::kText && tag <= Tag::kLongDecimal; }
constexpr bool IsFloat(Tag tag) { return tag == Tag::kFloat64 || tag == Tag::kFloat32; }
constexpr bool IsKnownTag(Tag tag) {
  return tag <= Tag::kLongDecimal || (tag >= Tag::kDecimal && tag <= DecimalTag(kMaxShortScale));
}

// A view of one value. `bytes` lives until its column changes.
struct Cell {
  Tag tag = Tag::kNull;
  int64_t word = 0;  // 0 when the tag has bytes.
  std::string_view bytes;

  static Cell Word(Tag tag, int64_t word) { return {tag, word, {}}; }
  static Cell Bytes(Tag tag, std::string_view bytes) { return {tag, 0, bytes}; }
  static Cell Float(Tag tag, double value) { return Word(tag, std::bit_cast<int64_t>(value)); }

  double real() const { return std::bit_cast<double>(word); }
  bool operator==(const Cell&) const = default;
};

struct Column {
  std::vector<Tag> tags;
  std::vector<int64_t> words;  // For a cell with bytes, its Extent in `bytes`. Cells may share one.
  std::string bytes;

  static int64_t Extent(uint64_t offset, uint64_t size) { return static_cast<int64_t>(offset << 32 | size); }
  static uint32_t ExtentSize(int64_t word) { return static_cast<uint32_t>(word); }

  size_t size() const { return tags.size(); }

  std::string_view BytesAt(size_t row) const {
    return {bytes.data() + (static_cast<uint64_t>(words[row]) >> 32), ExtentSize(words[row])};
  }

  Cell At(size_t row) const {
    return HasBytes(tags[row]) ? Cell::Bytes(tags[row], BytesAt(row)) : Cell::Word(tags[row], words[row]);
  }

  bool SameCells(size_t a, size_t b) const {
    return tags[a] == tags[b] && (words[a] == words[b] || (HasBytes(tags[a]) && BytesAt(a) == BytesAt(b)));
  }

  void AddWord(Tag tag, int64_t word) {
    tags.push_back(tag);
    words.push_back(word);
  }

  void AddBytes(Tag tag, std::string_view value) {
    AddWord(tag, Extent(bytes.size(), value.size()));
    bytes.append(value);
  }

  void Add(const Cell& cell) { HasBytes(cell.tag) ? AddBytes(cell.tag, cell.bytes) : AddWord(cell.tag, cell.word); }

  void RepeatLast() { AddWord(tags.back(), words.back()); }

  void AddRows(const Column& from, std::span<const uint32_t> rows) {
    for (const uint32_t row : rows) Add(from.At(row));
  }

  void Clear() {
    tags.clear();
    words.clear();
    bytes.clear();
  }
};

}  // namespace dbe
