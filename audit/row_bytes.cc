#include "audit/row_bytes.h"

#include <utility>

#include "platform/big_endian.h"

namespace dbe {

void AppendCell(const Cell& cell, std::string& out) {
  out += static_cast<char>(cell.tag);
  if (cell.tag == Tag::kNull) return;
  HasBytes(cell.tag) ? AppendBigEndian(out, static_cast<uint32_t>(cell.bytes.size())) : AppendBigEndian(out, cell.word);
  out += cell.bytes;
}

Cell TakeCell(std::string_view& in) {
  const auto tag = static_cast<Tag>(TakeBigEndian<uint8_t>(in));
  if (tag == Tag::kNull) return {};
  if (!HasBytes(tag)) return Cell::Word(tag, TakeBigEndian<int64_t>(in));
  const size_t size = TakeBigEndian<uint32_t>(in);
  return Cell::Bytes(tag, std::exchange(in, in.substr(size)).substr(0, size));
}

}  // namespace dbe
