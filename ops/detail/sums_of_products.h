// The products that are better done as reductions than by a backend's `Gemm`.
#pragma once

#include "ferry/ops/detail/product.h"

namespace ferry::ops::detail {

/// A longer sum in float32 can lose its fourth digit, if its terms are added one after another.
inline constexpr std::int64_t kLongestPlainSum = 1 << 15;

/// c = sums + beta c. With beta 0, c is not read.
void add_sums(const Stream& stream, const AnyView& sums, double beta, const AnyView& c);

/// Enqueues `product` and returns true if its sums are too long, or if it is a row or a column for
/// which the device has nothing better.
bool try_as_sums(const Stream& stream, const Product& product);

}  // namespace ferry::ops::detail
