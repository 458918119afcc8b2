// Reading and writing one stored element, in ways that a compiler can vectorise.
#pragma once

#include <Eigen/Core>

#include "ferry/ops/host/loops/parts.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace ferry::ops::cpu {
namespace {  // NOLINT(misc-anonymous-namespace-in-header): each build must have its own copy

/// `Bits` is what memory holds, and `Value` what a tile does.
template <class T, class Wide>
struct Plain {
  using Bits = T;
  using Value = Wide;
  static Value widen(Bits x) { return x; }  // NOLINT(bugprone-signed-char-misuse): it is a number
  static Bits narrow(Value x) { return static_cast<Bits>(x); }
};

struct Boolean : Plain<Truth, Truth> {
  static Value widen(Bits x) { return x != 0; }
};

struct Brain : Plain<std::uint16_t, float> {
  static float widen(Bits x) { return std::bit_cast<float>(std::uint32_t{x} << 16); }
  static Bits narrow(float x) {
    const auto bits = std::bit_cast<std::uint32_t>(x);
    return static_cast<Bits>(
        (__builtin_isnan(x) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  }
};

struct Binary16 : Plain<std::uint16_t, float> {
  static float widen(Bits x) { return static_cast<float>(std::bit_cast<Eigen::half>(x)); }
  static Bits narrow(float x) { return std::bit_cast<Bits>(Eigen::half(x)); }
};

template <class Element>
void widen_run(int64_t count, const typename Element::Bits* from, typename Element::Value* to) {
  int64_t done = 0;
#ifdef __F16C__
  if constexpr (std::is_same_v<Element, Binary16>) {
    for (; done + 8 <= count; done += 8)
      _mm256_storeu_ps(
          to + done,
          _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done))));
  }
#endif
#pragma omp simd
  for (int64_t i = done; i < count; ++i) to[i] = Element::widen(from[i]);
}

template <class Element>
void narrow_run(int64_t count, const typename Element::Value* from, typename Element::Bits* to) {
  int64_t done = 0;
#ifdef __F16C__
  if constexpr (std::is_same_v<Element, Binary16>) {
#ifdef __AVX512F__
#pragma GCC unroll 4
    for (; done + 16 <= count; done += 16) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + done),
                          _mm512_cvtps_ph(_mm512_loadu_ps(from + done), _MM_FROUND_TO_NEAREST_INT));
    }
#endif
#pragma GCC unroll 4
    for (; done + 8 <= count; done += 8) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm256_cvtps_ph(_mm256_loadu_ps(from + done), _MM_FROUND_TO_NEAREST_INT));
    }
  }
#endif
#pragma omp simd
  for (int64_t i = done; i < count; ++i) to[i] = Element::narrow(from[i]);
}

/// Returns `action(Element())`.
template <class Action>
decltype(auto) with_element(Stored stored, Action action) {
  switch (stored) {
    case Stored::kBool:
      return action(Boolean());
    case Stored::kInt8:
      return action(Plain<std::int8_t, int64_t>());
    case Stored::kInt16:
      return action(Plain<std::int16_t, int64_t>());
    case Stored::kInt32:
      return action(Plain<std::int32_t, int64_t>());
    case Stored::kInt64:
      return action(Plain<int64_t, int64_t>());
    case Stored::kUInt8:
      return action(Plain<std::uint8_t, int64_t>());
    case Stored::kUInt16:
      return action(Plain<std::uint16_t, int64_t>());
    case Stored::kUInt32:
      return action(Plain<std::uint32_t, int64_t>());
    case Stored::kUInt64:
      return action(Plain<uint64_t, uint64_t>());
    case Stored::kFloat16:
      return action(Binary16());
    case Stored::kBFloat16:
      return action(Brain());
    case Stored::kFloat32:
      return action(Plain<float, float>());
    case Stored::kFloat64:
      break;
  }
  return action(Plain<double, double>());
}

}  // namespace
}  // namespace ferry::ops::cpu
