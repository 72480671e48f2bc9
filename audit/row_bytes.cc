#include "audit/row_bytes.h"

#include <cstring>
#include <utility>

namespace dbe {

void AppendBigEndian(uint64_t word, size_t bytes, std::string& out) {
  word = __builtin_bswap64(word);
  out.append(reinterpret_cast<const char*>(&word) + sizeof word - bytes, bytes);
}

uint64_t TakeBigEndian(size_t bytes, std::string_view& in) {
  uint64_t word = 0;
  std::memcpy(reinterpret_cast<char*>(&word) + sizeof word - bytes, in.data(), bytes);
  in.remove_prefix(bytes);
  return __builtin_bswap64(word);
}

void AppendCell(const Cell& cell, std::string& out) {
  out += static_cast<char>(cell.tag);
  if (cell.tag == Tag::kNull) return;
  AppendBigEndian(HasBytes(cell.tag) ? cell.bytes.size() : cell.word, HasBytes(cell.tag) ? 4 : 8, out);
  out += cell.bytes;
}

Cell TakeCell(std::string_view& in) {
  const auto tag = static_cast<Tag>(TakeBigEndian(1, in));
  if (tag == Tag::kNull) return {};
  if (!HasBytes(tag)) return Cell::Word(tag, static_cast<int64_t>(TakeBigEndian(8, in)));
  const size_t size = TakeBigEndian(4, in);
  return Cell::Bytes(tag, std::exchange(in, in.substr(size)).substr(0, size));
}

}  // namespace dbe
