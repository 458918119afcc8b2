// A few rows times a large matrix on CUDA, which is as fast as the matrix can be read.
#pragma once

#include <string>

#include "ferry/ops/nn.h"

namespace ferry::ops::gpu {

inline constexpr std::int64_t kMostThinRows = 4;

/// c = activation(alpha a op(b) + bias) + beta c, for m rows of k elements in a. The shapes have
/// been checked, and c is not empty. The bias may be `{}`.
struct ThinProduct {
  const AnyView &a, &b, &bias, &c;
  std::int64_t m, n, k;
  GemmOptions options;
  Activation activation;
};

/// How the kernel of thin_product.cu shares out one product.
struct ThinPlan {
  /// Empty if the product is not thin, or too small to gain.
  static std::optional<ThinPlan> of(const ThinProduct& op, std::int64_t multiprocessors);
  std::string source() const;

  std::string settings;
  std::int64_t blocks, threads;
};

/// Returns false, having changed nothing, unless the device is CUDA's and the kernel suits.
bool try_thin(const Stream& stream, const ThinProduct& op);

}  // namespace ferry::ops::gpu
