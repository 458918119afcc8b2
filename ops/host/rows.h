// The row operations that have loops of their own on the host. As jobs they would pass over each
// row once for every step, which takes up to three times as long.
#pragma once

#include <initializer_list>

#include "ferry/ferry.h"
#include "ferry/ops/host/loops.h"

namespace ferry::ops::cpu {

/// The shapes have been checked, and `inputs` are in the order of the public function. Returns
/// false, having changed nothing, unless the stream runs host code, the operands are dense, compute
/// in float32 and fit the device, and the rows suit the loops.
///
/// Layer norm's gradient sets `column_sums` to [parts, 2, columns], whose sums over the parts are
/// the gradients of the gain and the bias.
bool try_rows(const Stream& stream, RowOperation operation,
              std::initializer_list<const AnyView*> inputs, const AnyView& out, double epsilon = 0,
              AnyView* column_sums = nullptr);

}  // namespace ferry::ops::cpu
