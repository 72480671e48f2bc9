// Work on many bytes at once, where processors differ.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace dbe {

// Replaces each byte by its entry in `table`, with the processor's vector instructions if it has fitting ones.
// True if some result has its high bit set.
bool MapBytes(const std::array<char, 256>& table, std::span<char> bytes);

using Bytes16 = uint8_t __attribute__((vector_size(16)));

// A bit for each byte, the first lowest.
inline uint32_t NonZeroBits(Bytes16 bytes) {
#ifdef __SSE2__
  return __builtin_ia32_pmovmskb128(reinterpret_cast<char __attribute__((vector_size(16)))>(bytes == 0)) ^ 0xFFFFU;
#else
  uint32_t bits = 0;
  for (int at = 0; at < 16; ++at) bits |= uint32_t{bytes[at] != 0} << at;
  return bits;
#endif
}

}  // namespace dbe
