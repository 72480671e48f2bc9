#include "platform/byte_map.h"

#include <cstdint>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace dbe {
namespace {

#ifdef __x86_64__
// Each takes whole vectors from the front of `bytes`.

[[gnu::target("avx512vbmi,avx512bw")]] bool MapBy64(const char* table, std::span<char>& bytes) {
  const __m512i quarters[] = {_mm512_loadu_si512(table), _mm512_loadu_si512(table + 64),
                              _mm512_loadu_si512(table + 128), _mm512_loadu_si512(table + 192)};
  uint64_t high_bits = 0;
  for (; bytes.size() >= 64; bytes = bytes.subspan(64)) {
    const __m512i in = _mm512_loadu_si512(bytes.data());
    const __m512i out =
        _mm512_mask_blend_epi8(_mm512_movepi8_mask(in), _mm512_permutex2var_epi8(quarters[0], in, quarters[1]),
                               _mm512_permutex2var_epi8(quarters[2], in, quarters[3]));
    _mm512_storeu_si512(bytes.data(), out);
    high_bits |= _mm512_movepi8_mask(out);
  }
  return high_bits != 0;
}

[[gnu::target("avx2")]] bool MapBy32(const char* table, std::span<char>& bytes) {
  int high_bits = 0;
  for (; bytes.size() >= 32; bytes = bytes.subspan(32)) {
    auto* const at = reinterpret_cast<__m256i*>(bytes.data());
    __m256i in = _mm256_loadu_si256(at);
    __m256i out = _mm256_setzero_si256();
    for (int row = 0; row < 16; ++row, in = _mm256_sub_epi8(in, _mm256_set1_epi8(16))) {
      // Bytes of other rows get their high bit set, for which the shuffle gives 0.
      const __m256i entries =
          _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table) + row));
      out = _mm256_or_si256(out, _mm256_shuffle_epi8(entries, _mm256_adds_epu8(in, _mm256_set1_epi8(0x70))));
    }
    _mm256_storeu_si256(at, out);
    high_bits |= _mm256_movemask_epi8(out);
  }
  return high_bits != 0;
}
#endif

}  // namespace

bool MapBytes(const std::array<char, 256>& table, std::span<char> bytes) {
  bool high = false;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vbmi")) high |= MapBy64(table.data(), bytes);
  if (__builtin_cpu_supports("avx2")) high |= MapBy32(table.data(), bytes);
#endif
  for (char& byte : bytes) high |= ((byte = table[static_cast<uint8_t>(byte)]) & 0x80) != 0;
  return high;
}

}  // namespace dbe
