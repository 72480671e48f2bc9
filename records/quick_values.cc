#include "records/quick_values.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace dbe {
namespace {

using Kind = Item::Kind;

constexpr uint64_t kEachByte = 0x0101010101010101;
constexpr uint64_t kLowDigits = 0x0F * kEachByte;
constexpr int kWordBytes = 8;
constexpr int kVectorBytes = sizeof(Bytes16);

static_assert(std::endian::native == std::endian::little);

uint64_t Load(const uint8_t* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Of a word that holds the last `bytes` of an item at its end.
uint64_t MaskOfLast(int bytes) {
  return bytes <= 0 ? 0 : bytes >= kWordBytes ? UINT64_MAX : UINT64_MAX << (8 * (kWordBytes - bytes));
}

// Each byte must be at most 15.
bool AreDigits(uint64_t bytes) { return ((bytes + 6 * kEachByte) & (0x10 * kEachByte)) == 0; }

// Of eight digits in `base`, the first in the lowest byte.
template <uint64_t base>
uint64_t Join(uint64_t digits) {
  if constexpr (base == 10) {
    // Sums this small cannot spill into their neighbours, so each step is one multiplication.
    digits = (digits * (1 + (10 << 8)) >> 8 & 0x00FF00FF00FF00FF) * (1 + (100 << 16)) >> 16;
    return (digits & 0x0000FFFF0000FFFF) * (1 + (uint64_t{10'000} << 32)) >> 32;
  }
  digits = (digits & 0x00FF00FF00FF00FF) * base + (digits >> 8 & 0x00FF00FF00FF00FF);
  digits = (digits & 0x0000FFFF0000FFFF) * (base * base) + (digits >> 16 & 0x0000FFFF0000FFFF);
  return (digits & UINT32_MAX) * (base * base * base * base) + (digits >> 32);
}

int64_t Signed(uint64_t magnitude, bool negative) {
  return static_cast<int64_t>((magnitude ^ -uint64_t{negative}) + negative);
}

// `read` is given the item's end, and returns false to leave the value.
template <typename Read>
void ReadEach(const Item& item, std::span<const Slot> slots, Tag tag, Column& column, std::vector<uint32_t>& left,
              Read read) {
  const size_t first = column.size();
  column.tags.resize(first + slots.size(), tag);
  column.words.resize(first + slots.size());
  int64_t* __restrict word = column.words.data() + first;
  const int item_end = item.offset + item.size;
  const int item_size = item.size;
  for (const Slot& slot : slots) {
    const int end = item_end + slot.shift;
    if (!slot.present || end > slot.stored_size || end < item_size ||
        !read(slot.bytes + static_cast<unsigned>(end) / kDigitsPerByte, *word)) [[unlikely]] {
      left.push_back(static_cast<uint32_t>(&slot - slots.data()));
    }
    ++word;
  }
}

void ReadBinary(const Item& item, std::span<const Slot> slots, Tag tag, Column& column, std::vector<uint32_t>& left) {
  const int bytes = item.size / kDigitsPerByte;
  const int unused_bits = 8 * (kWordBytes - bytes);
  const int64_t mask = item.sign == Item::Sign::kNone ? static_cast<int64_t>(UINT64_MAX >> unused_bits) : -1;
  // Longer values may need another tag.
  const uint64_t limit =
      tag == Tag::kInteger && (bytes < kWordBytes || item.sign != Item::Sign::kNone) ? UINT64_MAX : uint64_t{1} << 59;
  const uint64_t offset = item.sign == Item::Sign::kNone ? 0 : limit / 2;
  ReadEach(item, slots, tag, column, left, [=](const uint8_t* end, int64_t& word) {
    word = static_cast<int64_t>(std::byteswap(Load(end - bytes))) >> unused_bits & mask;
    return static_cast<uint64_t>(word) + offset <= limit;
  });
}

// Of up to 15 digits and a sign.
void ReadPacked(const Item& item, std::span<const Slot> slots, Tag tag, Column& column, std::vector<uint32_t>& left) {
  const uint64_t mask = UINT64_MAX >> (64 - 4 * item.size);
  const unsigned signs = item.sign == Item::Sign::kNone ? 1U << 0xC | 1U << 0xF : 1U << 0xC | 1U << 0xD | 1U << 0xF;
  ReadEach(item, slots, tag, column, left, [=](const uint8_t* end, int64_t& word) {
    const uint64_t stored = std::byteswap(Load(end - kWordBytes)) & mask;
    const uint64_t low = stored >> 4 & kLowDigits;
    const uint64_t high = stored >> 8 & kLowDigits;
    word = Signed(Join<100>(std::byteswap(high * 10 + low)), (stored & 0xF) == 0xD);
    return AreDigits(low) && AreDigits(high) && (signs >> (stored & 0xF) & 1) != 0;
  });
}

// Of up to 16 digits, with any sign in the last.
template <bool two_words>
void ReadZoned(const Item& item, std::span<const Slot> slots, const CodePage& page, Tag tag, Column& column,
               std::vector<uint32_t>& left) {
  const uint64_t zeros = (page.is_ebcdic() ? 0xF0 : '0') * kEachByte;
  const uint64_t last_mask = MaskOfLast(item.size / kDigitsPerByte);
  const uint64_t first_mask = MaskOfLast(item.size / kDigitsPerByte - kWordBytes);
  // As they differ from the zone of a plain digit: C and D in EBCDIC, and 7 in ASCII.
  const uint64_t negative = page.is_ebcdic() ? 0x2 : 0x4;
  const unsigned signs =
      1U | (page.is_ebcdic() ? 1U << 0x3 : 0) | (item.sign == Item::Sign::kNone ? 0 : 1U << negative);
  ReadEach(item, slots, tag, column, left, [=](const uint8_t* end, int64_t& word) {
    const uint64_t signed_last = (Load(end - kWordBytes) ^ zeros) & last_mask;
    const uint64_t sign = signed_last >> 60;
    const uint64_t last = signed_last & (UINT64_MAX >> 4);
    const uint64_t first = two_words ? (Load(end - 2 * kWordBytes) ^ zeros) & first_mask : 0;
    word = Signed(Join<10>(first) * 100'000'000 + Join<10>(last), sign == negative);
    return ((first | last) & ~kLowDigits) == 0 && AreDigits(first) && AreDigits(last) && (signs >> sign & 1) != 0;
  });
}

// Texts are gathered as they are stored, and then translated together.
// `vectors` is how many hold one, or 0 for any number.
template <int vectors>
void ReadText(const Item& item, std::span<const Slot> slots, const CodePage& page, Column& column,
              std::vector<uint32_t>& left) {
  const int bytes = item.size / kDigitsPerByte;
  const size_t first_row = column.size();
  const size_t first_byte = column.bytes.size();
  thread_local std::string gathered;
  gathered.resize(std::max(gathered.size(), slots.size() * bytes + kVectorBytes));
  char* const start = gathered.data();
  size_t used = 0;
  const Bytes16 not_blank = Bytes16{} + static_cast<uint8_t>(~page.blank());  // A blank has one bit set.
  const int all_vectors = (bytes + kVectorBytes - 1) / kVectorBytes;
  const uint64_t last_mask = (uint64_t{1} << (bytes - (all_vectors - 1) * kVectorBytes)) - 1;
  ReadEach(item, slots, Tag::kText, column, left, [=, &used](const uint8_t* end, int64_t& word) {
    size_t size = 0;
    uint64_t ink = 0;
    for (int at = 0, count = vectors == 0 ? all_vectors : vectors; at < count; ++at) {
      Bytes16 stored;
      std::memcpy(&stored, end - bytes + kVectorBytes * at, kVectorBytes);
      std::memcpy(start + used + kVectorBytes * at, &stored, kVectorBytes);
      const uint64_t bits = NonZeroBits(stored & not_blank) & (at + 1 == count ? last_mask : UINT64_MAX);
      if constexpr (vectors == 0) {
        size = bits == 0 ? size : kVectorBytes * at + std::bit_width(bits);
      } else {
        ink |= bits << (kVectorBytes * at);
      }
    }
    if constexpr (vectors != 0) size = std::bit_width(ink << 1 | 1) - 1;
    word = Column::Extent(first_byte + used, size);
    used += size;
    return true;
  });
  const bool all_ascii = page.ToAscii({start, used});
  column.bytes.append(start, used);
  if (all_ascii) return;
  for (uint32_t row = 0; row < slots.size(); ++row) {
    if (column.BytesAt(first_row + row).contains('\xff')) left.push_back(row);
  }
  std::ranges::sort(left);
}

}  // namespace

bool DecodeQuickly(const Item& item, std::span<const Slot> slots, const CodePage& page, Column& column,
                   std::vector<uint32_t>& left) {
  const int bytes = item.size / kDigitsPerByte;
  if (item.null_fill || item.null_value || item.little_endian || item.size % 2 != 0 || item.offset % 2 != 0 ||
      item.scale < 0 || item.scale > kMaxShortScale)
    return false;
  const Tag tag = TypeOf(item) == pb::COLUMN_TYPE_INT64 ? Tag::kInteger : DecimalTag(item.scale);
  const bool sign_is_last = item.sign != Item::Sign::kLeading;
  if (item.kind == Kind::kText) {
    constexpr std::array kByVectors = {&ReadText<0>, &ReadText<1>, &ReadText<2>, &ReadText<3>};
    const size_t vectors = (bytes + kVectorBytes - 1) / kVectorBytes;
    kByVectors[vectors < kByVectors.size() ? vectors : 0](item, slots, page, column, left);
  } else if (item.kind == Kind::kBinary && bytes <= kWordBytes) {
    ReadBinary(item, slots, tag, column, left);
  } else if (item.kind == Kind::kPacked && bytes <= kWordBytes && item.sign_separate && sign_is_last) {
    ReadPacked(item, slots, tag, column, left);
  } else if (item.kind == Kind::kZoned && bytes <= 2 * kWordBytes && !item.sign_separate && sign_is_last) {
    (bytes > kWordBytes ? &ReadZoned<true> : &ReadZoned<false>)(item, slots, page, tag, column, left);
  } else {
    return false;
  }
  return true;
}

}  // namespace dbe
