// Acquiring what an operation works on.
#pragma once

#include <array>
#include <vector>

#include "ferry/ferry.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::detail {

/// Of a, b and c, in that order.
inline std::vector<Access<std::byte>> acquire_operands(const Stream& stream, const Gemm& op) {
  const std::array<AnyRequest, 3> requests{
      read(op.a), read(op.b),
      op.options.beta == 0 ? AnyRequest(write_only(op.c)) : read_write(op.c)};
  return acquire_all(stream, requests);
}

}  // namespace ferry::ops::detail
