// Operations that work along one axis of views of any type. An axis may count from the end: -1 is
// the last.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ops/expression.h"

namespace ferry::ops {

/// The elements of `x` at `indices` along `axis`, as a formula. The indices are integers. Either
/// they have one axis, and choose the same for every line of `x`, as NumPy's `take` does; or they
/// have the rank of `x` and broadcast with its other axes, as in `take_along_axis`. A device cannot
/// throw, so an index that is negative or too large gives NaN, or 0 if `x` has integers.
FERRY_API Expr gather(const AnyView& x, int axis, const AnyView& indices);

/// The reverse: adds each of `values` to the element of `out` at its index along `axis`. The
/// indices have one axis, or the shape of `values`. One that is out of range adds nothing. On a GPU
/// the order of the additions, and so the last bits of a floating-point result, may differ between
/// runs.
FERRY_API void scatter_add(const StreamAt& stream, const AnyView& values, int axis,
                           const AnyView& indices, const AnyView& out);

/// Each element of `out` is the sum of `x` up to and including its place along `axis`. `x` is cast
/// to the type of `out` first.
FERRY_API void cumulative_sum(const StreamAt& stream, const AnyView& x, int axis,
                              const AnyView& out);

/// Puts `parts` one after another along `axis`, each cast to the type of `out`.
FERRY_API void concatenate(const StreamAt& stream, const std::vector<AnyView>& parts, int axis,
                           const AnyView& out);

/// Puts `x` in `out`, after `before[i]` elements along each axis i. The rest becomes `value`.
FERRY_API void pad(const StreamAt& stream, const AnyView& x,
                   const std::vector<std::int64_t>& before, const AnyView& out,
                   const Expr& value = 0);

}  // namespace ferry::ops
