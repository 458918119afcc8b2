// Operations that work along one axis: gathering, scattering, prefix sums, joining and padding.
//
// Every function here that takes a `stream` is an operation: ops.h says when it blocks and what it
// throws. Tensors may have any type that formulas take. An `axis` may count from the end, so -1 is
// the last; an axis that does not exist is `kInvalidShape`.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ops/expression.h"

namespace ferry::ops {

/// The elements of `x` at `indices` along `axis`, as a formula. The indices have one of two shapes:
///
/// - One axis. They then choose the same positions from every line of `x`, as in NumPy's `take`.
/// - The rank of `x`. They then broadcast with its other axes, as in NumPy's `take_along_axis`.
///
/// A device cannot throw, so an index that is negative or too large gives NaN, or 0 if `x` has
/// integers.
///
/// Does not block. Throws `kInvalidArgument` unless the indices are integers, and `kInvalidShape`
/// if they have another rank or `x` has no such axis.
FERRY_API Expr gather(const AnyView& x, int axis, const AnyView& indices);

/// The reverse of `gather`: adds each of `values` to the element of `out` that its index names
/// along `axis`. `values` and `out` have equal extents on the other axes. The indices are integers,
/// and have one axis or the shape of `values`. An index that is out of range adds nothing.
///
/// On a GPU the order of the additions, and so the last bits of a floating-point result, may differ
/// between runs.
FERRY_API void scatter_add(const StreamAt& stream, const AnyView& values, int axis,
                           const AnyView& indices, const AnyView& out);

/// Sets each element of `out` to the sum of `x` along `axis`, up to and including that element's
/// position. The shapes are equal, and `x` is cast to the type of `out` first. Throws
/// `kInvalidArgument` if `out` is bool.
FERRY_API void cumulative_sum(const StreamAt& stream, const AnyView& x, int axis,
                              const AnyView& out);

/// Copies `parts` into `out`, one after another along `axis`, each cast to the type of `out`. They
/// must fill `out` exactly.
FERRY_API void concatenate(const StreamAt& stream, const std::vector<AnyView>& parts, int axis,
                           const AnyView& out);

/// Copies `x` into `out`, starting at index `before[i]` along each axis `i`, and sets the rest of
/// `out` to `value`. Throws `kInvalidShape` if `x` does not fit there, a count is negative or
/// missing, or `value` is not of rank 0.
FERRY_API void pad(const StreamAt& stream, const AnyView& x,
                   const std::vector<std::int64_t>& before, const AnyView& out,
                   const Expr& value = 0);

}  // namespace ferry::ops
