// A row of floats times a matrix, whose elements are widened in registers if they have 16 bits.
#include "ferry/ops/host/loops/elements.h"

namespace ferry::ops::cpu {
namespace {

/// This many rows of the matrix are read side by side, which shares the loads of the vector.
constexpr int kRows = 4;

template <class Element>
Floats load(const std::uint16_t* from) {
  Vector<std::uint16_t, kLanes> bits;
  __builtin_memcpy(&bits, from, sizeof bits);
#if defined(__AVX512F__)
  const auto whole = std::bit_cast<__m256i>(bits);
  if constexpr (std::is_same_v<Element, Brain>)
    return (Floats)_mm512_slli_epi32(_mm512_cvtepu16_epi32(whole), 16);
  return (Floats)_mm512_cvtph_ps(whole);
#elif defined(__F16C__)
  const auto whole = std::bit_cast<__m128i>(bits);
  if constexpr (std::is_same_v<Element, Brain>)
    return (Floats)_mm256_slli_epi32(_mm256_cvtepu16_epi32(whole), 16);
  return (Floats)_mm256_cvtph_ps(whole);
#else
  Floats values;
  for (int i = 0; i < kLanes; ++i) values[i] = Element::widen(bits[i]);
  return values;
#endif
}

template <class Element>
Floats load(const float* from) {
  return load(from);
}

/// Each element of `out` gets the dot product of x with one row.
template <class Element, int kCount>
void dot_rows(int64_t k, float alpha, const float* x, const typename Element::Bits* rows,
              int64_t stride, float* out) {
  Floats sums[kCount] = {};
  int64_t p = 0;
  for (; p + kLanes <= k; p += kLanes) {
    for (int r = 0; r < kCount; ++r) sums[r] += load(x + p) * load<Element>(rows + r * stride + p);
  }
  for (int r = 0; r < kCount; ++r) {
    float sum = fold_lanes(sums[r], [](auto left, auto right) { return left + right; });
    for (int64_t rest = p; rest < k; ++rest)
      sum += x[rest] * Element::widen(rows[r * stride + rest]);
    out[r] += alpha * sum;
  }
}

/// `out` gets each row, times its element of x.
template <class Element, int kCount>
void add_rows(int64_t n, float alpha, const float* x, const typename Element::Bits* rows,
              int64_t stride, float* out) {
  float factors[kCount];
  for (int r = 0; r < kCount; ++r) factors[r] = alpha * x[r];
  int64_t j = 0;
  for (; j + kLanes <= n; j += kLanes) {
    Floats sum = {};
    for (int r = 0; r < kCount; ++r) sum += factors[r] * load<Element>(rows + r * stride + j);
    store(out + j, sum + load(out + j));
  }
  for (; j < n; ++j) {
    float sum = 0;
    for (int r = 0; r < kCount; ++r) sum += factors[r] * Element::widen(rows[r * stride + j]);
    out[j] += sum;
  }
}

template <class Element>
void multiply(int64_t n, int64_t k, float alpha, const float* x, const void* matrix, int64_t stride,
              bool transposed, float* out) {
  const auto* const b = static_cast<const typename Element::Bits*>(matrix);
  for (int64_t row = 0, rows = transposed ? n : k; row < rows;) {
    const auto take = [&]<int kCount>() {
      transposed ? dot_rows<Element, kCount>(k, alpha, x, b + row * stride, stride, out + row)
                 : add_rows<Element, kCount>(n, alpha, x + row, b + row * stride, stride, out);
      row += kCount;
    };
    rows - row >= kRows ? take.template operator()<kRows>()
    : rows - row >= 2   ? take.template operator()<2>()
                        : take.template operator()<1>();
  }
}

}  // namespace

RowProduct FERRY_BUILT(_row_product)(Stored stored) {
  return stored == Stored::kFloat32    ? multiply<Plain<float, float>>
         : stored == Stored::kBFloat16 ? multiply<Brain>
                                       : multiply<Binary16>;
}

}  // namespace ferry::ops::cpu
