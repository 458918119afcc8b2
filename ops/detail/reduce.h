// A reduction, for the operations that are one.
#pragma once

#include "ferry/ops/detail/job.h"

namespace ferry::ops::detail {

/// Folds `formula` over `shape`, along the axes that the shape of `out` implies, as `ops::sum`
/// describes. With `is_mean`, the result is divided by the number of values.
void reduce(const char* operation, const Stream& stream, Op fold, const Expr& formula,
            const Shape& shape, const AnyView& out, bool is_mean = false);

}  // namespace ferry::ops::detail
