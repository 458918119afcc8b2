#include "ferry/tensor/detail/movement/uncached_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace ferry::detail {

void copy_uncached(const std::byte* source, std::byte* target, std::size_t size) noexcept {
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t kLine = 64;
  constexpr std::size_t kPage = 4096;
  // The processor fetches ahead in each page by itself, so reading four at once keeps more coming.
  constexpr std::size_t kGroup = 4 * kPage;
  if (size < kGroup) return void(std::memcpy(target, source, size));
  done = -reinterpret_cast<std::uintptr_t>(target) % kLine;
  std::memcpy(target, source, done);
  for (; size - done >= kGroup; done += kGroup) {
    for (std::size_t line = done; line < done + kPage; line += kLine) {
      for (std::size_t at = line; at < line + kGroup; at += kPage) {
        __builtin_prefetch(source + std::min(at + 4 * kLine, size));
        const auto* const from = reinterpret_cast<const __m128i*>(source + at);
        auto* const to = reinterpret_cast<__m128i*>(target + at);
#pragma GCC unroll 4
        for (std::size_t i = 0; i < kLine / sizeof(__m128i); ++i)
          _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
      }
    }
  }
  _mm_sfence();
#endif
  std::memcpy(target + done, source + done, size - done);
}

}  // namespace ferry::detail
