#include "audit/column_codec.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace dbe {
namespace {

bool Bit(const char* bits, size_t at) { return ((static_cast<uint8_t>(bits[at / 8]) >> (at % 8)) & 1U) != 0; }

size_t CountBits(std::string_view bits) {
  size_t count = 0;
  for (const char byte : bits) count += std::popcount(static_cast<uint8_t>(byte));
  return count;
}

bool IsValue(Tag tag) { return tag > Tag::kNotSent; }

// Turns the sizes of cells with bytes into extents, and clears the words that mean nothing.
bool PlaceBytes(std::span<const Tag> tags, std::span<int64_t> words, size_t byte_count) {
  uint64_t offset = 0;
  uint64_t all_sizes = 0;
  bool known = true;
  for (size_t i = 0; i < tags.size(); ++i) {
    // Masks rather than branches: nulls fall at random.
    const uint64_t bytes_mask = HasBytes(tags[i]) ? UINT64_MAX : 0;
    const uint64_t value_mask = IsValue(tags[i]) ? UINT64_MAX : 0;
    const uint64_t size = words[i] & bytes_mask;
    words[i] = static_cast<int64_t>((words[i] & value_mask) | (offset << 32 & bytes_mask));
    offset += size;
    all_sizes |= size;
    known &= IsKnownTag(tags[i]);
  }
  return known && all_sizes <= UINT32_MAX && offset == byte_count;
}

// Spreads the first `distinct` values over all rows. Going backwards lets it work in place.
template <typename Value>
void SpreadRepeats(const char* repeats, size_t distinct, std::span<Value> values) {
  size_t from = distinct - 1;
  for (size_t row = values.size() - 1; row > 0; --row) {
    values[row] = values[from];
    from -= Bit(repeats, row) ? 0 : 1;
  }
}

}  // namespace

void EncodeWords(std::span<const int64_t> words, pb::Words& out) {
  std::string& planes = *out.mutable_planes();
  planes.clear();
  out.set_base(0);
  if (words.empty()) return;
  const auto [low, high] = std::ranges::minmax(words);
  out.set_base(low);
  const auto base = static_cast<uint64_t>(low);
  const size_t width = (std::bit_width(static_cast<uint64_t>(high) - base) + 7) / 8;
  planes.resize(width * words.size());
  for (size_t plane = 0; plane < width; ++plane) {
    char* __restrict bytes = &planes[plane * words.size()];
    for (size_t i = 0; i < words.size(); ++i) bytes[i] = static_cast<char>((words[i] - base) >> (8 * plane));
  }
}

bool DecodeWords(const pb::Words& stored, std::span<int64_t> words) {
  const size_t count = words.size();
  const size_t width = count == 0 ? 0 : stored.planes().size() / count;
  if (width > sizeof(int64_t) || width * count != stored.planes().size()) return false;
  std::ranges::fill(words, stored.base());
  auto* __restrict sums = reinterpret_cast<uint64_t*>(words.data());
  for (size_t plane = 0; plane < width; ++plane) {
    const auto* __restrict bytes = reinterpret_cast<const uint8_t*>(&stored.planes()[plane * count]);
    for (size_t i = 0; i < count; ++i) sums[i] += uint64_t{bytes[i]} << (8 * plane);
  }
  return true;
}

void EncodeColumn(const Column& column, pb::ColumnData& out) {
  thread_local std::vector<int64_t> scratch;
  const size_t rows = column.size();
  std::string& repeats = *out.mutable_repeats();
  std::string& tags = *out.mutable_tags();
  std::string& data = *out.mutable_data();
  repeats.assign((rows + 7) / 8, '\0');
  tags.resize(rows);
  scratch.resize(rows);
  data.clear();
  const std::span words(scratch);
  // A cell with no value borrows the word before it, so that it does not widen the planes.
  const auto first_value = std::ranges::find_if(column.tags, IsValue);
  int64_t word =
      first_value == column.tags.end() || HasBytes(*first_value) ? 0 : column.words[first_value - column.tags.begin()];
  size_t distinct = 0;
  for (size_t row = 0; row < rows; ++row) {
    if (row > 0 && column.SameCells(row - 1, row)) {
      repeats[row / 8] = static_cast<char>(repeats[row / 8] | 1 << (row % 8));
      continue;
    }
    const Tag tag = column.tags[row];
    if (HasBytes(tag)) {
      data += column.BytesAt(row);
      word = Column::ExtentSize(column.words[row]);
    } else if (IsValue(tag)) {
      word = column.words[row];
    }
    tags[distinct] = static_cast<char>(tag);
    words[distinct++] = word;
  }
  tags.resize(distinct);
  if (distinct == rows) repeats.clear();
  if (distinct > 1 && tags.find_first_not_of(tags.front()) == std::string::npos) tags.resize(1);
  EncodeWords(words.first(distinct), *out.mutable_words());
}

bool DecodeColumn(pb::ColumnData& stored, size_t rows, Column& column) {
  const std::string& repeats = stored.repeats();
  if (!repeats.empty()) {
    if (repeats.size() != (rows + 7) / 8 || Bit(repeats.data(), 0)) return false;
    if (static_cast<uint8_t>(repeats.back()) >> ((rows - 1) % 8 + 1) != 0) return false;
  }
  const size_t distinct = rows - CountBits(repeats);
  const bool uniform = stored.tags().size() == 1;
  if (!uniform && stored.tags().size() != distinct) return false;
  column.tags.resize(rows);
  column.words.resize(rows);
  column.bytes.swap(*stored.mutable_data());
  if (rows == 0) return true;
  const auto first_tag = static_cast<Tag>(stored.tags().front());
  if (uniform) {
    std::ranges::fill(column.tags, first_tag);
  } else {
    std::memcpy(column.tags.data(), stored.tags().data(), distinct);
  }
  const std::span words = std::span(column.words).first(distinct);
  if (!DecodeWords(stored.words(), words)) return false;
  const bool plain_words = uniform && IsValue(first_tag) && !HasBytes(first_tag) && IsKnownTag(first_tag);
  if (!plain_words && !PlaceBytes(std::span(column.tags).first(distinct), words, column.bytes.size())) return false;
  if (distinct < rows) {
    SpreadRepeats(repeats.data(), distinct, std::span(column.words));
    if (!uniform) SpreadRepeats(repeats.data(), distinct, std::span(column.tags));
  }
  return true;
}

}  // namespace dbe
