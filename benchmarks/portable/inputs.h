// Random data for the portable rows. Most of it is made on the device, which saves the transfer.
#pragma once

#include <cstdint>
#include <type_traits>

#include "benchmarks/portable/baselines.h"
#include "ferry/kernels/kernels.h"

namespace compare {

// Takes 24 bits of a hash of the index to [low, low + width).
FERRY_GENERIC_KERNEL(hash_fill, (T),
                     (Out(T, 1, x), Value(int, seed), Value(float, low), Value(float, width)), (i),
                     {
                       unsigned bits = ((unsigned)i + (unsigned)seed * 0x3C6EF372U) * 0x9E3779B1U;
                       bits = (bits ^ (bits >> 15)) * 0x85EBCA77U;
                       bits = (bits ^ (bits >> 13)) * 0xC2B2AE3DU;
                       x(i) = (T)(low + width * ((float)(bits >> 8) / 16777216.0F));
                     });

/// The number of values that random ints take, from zero. Bytes take all of theirs.
inline constexpr int kIntValues = 4096;

template <class T>
ferry::SharedTensor<T> flat(const ferry::SharedTensor<T>& tensor) {
  return tensor.reshaped({tensor.size()});
}

/// Floating-point values are between -1 and 1, so that long sums stay small and keep their digits.
template <class T>
void randomize(const ferry::Stream& stream, const ferry::SharedTensor<T>& tensor, int seed) {
  const float low = std::is_integral_v<T> ? 0 : -1;
  const float width = !std::is_integral_v<T> ? 2 : sizeof(T) == 1 ? 256 : kIntValues;
  ferry::parallel_for(stream, {tensor.size()}, hash_fill, flat(tensor), seed, low, width);
}

template <class T>
ferry::SharedTensor<T> random_on(const ferry::Stream& stream, const ferry::Shape& shape, int seed) {
  ferry::SharedTensor<T> tensor(shape);
  randomize(stream, tensor, seed);
  return tensor;
}

enum class Sparsity {
  kBanded,     // Runs of three columns, far apart, as a regular mesh gives.
  kScattered,  // Columns near the diagonal, with random gaps.
  kUneven,     // The same, in rows of random lengths, of which one in 64 is 16 times longer.
};

/// A square matrix of about `entries`, with about `row_length` in a row.
Csr random_csr(const ferry::Stream& stream, int entries, int row_length, Sparsity sparsity);

}  // namespace compare
