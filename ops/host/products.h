// Matrix products on the host. Besides implementing `Gemm`, they can be a step of other work.
#pragma once

#include "ferry/ops/host/kernels.h"
#include "ferry/ops/host/loops.h"

namespace ferry::ops::cpu {

/// A matrix of float32 or 16-bit floats, whose stored rows are contiguous and `stride` apart.
struct Factor {
  void* data;
  std::int64_t stride;
  Stored stored;
  bool transposed;
};

/// c += alpha op(a) op(b), on this thread. With `may_round_a`, a is float32 and not transposed, and
/// bfloat16 would do for it.
void add_product(std::int64_t m, std::int64_t n, std::int64_t k, double alpha, Factor a, Factor b,
                 Matrix<float> c, bool may_round_a);

}  // namespace ferry::ops::cpu
