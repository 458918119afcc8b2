// A matrix product of views, and how it is passed to a backend: in place if the strides allow, and
// otherwise as dense copies.
#pragma once

#include <cstdint>

#include "ferry/ferry.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::detail {

/// `batch` products of m x k by k x n.
struct Sizes {
  std::int64_t batch, m, n, k;

  bool operator==(const Sizes&) const = default;
};

/// Whether BLAS would see the matrix, or each matrix of a batch, as a transposed one.
bool lies_by_columns(const AnyView& x);

/// c = alpha a b + beta c, with checked shapes and a c that is not empty. Any transposing has been
/// done to the views, so `options` asks for none.
struct Product {
  /// From `gemm`'s arguments.
  static Product of(const AnyView& a, const AnyView& b, const AnyView& c, GemmOptions options);

  Sizes sizes() const;
  /// The same with a copy, made on `stream`, in place of each input that shares elements with c.
  Product apart(const Stream& stream) const;

  AnyView a, b, c;
  GemmOptions options;
};

/// Whether the device multiplies by itself, rather than leaving that to the host.
bool multiplies(const Device& device);

/// Whether `multiply` may need dense copies of the operands, or of blocks of them.
bool may_pack(const Device& device, const Product& product);

/// Enqueues a product whose inputs share no element with c, with all three on the device at once.
/// Blocks and throws as `acquire` does.
void multiply(const Stream& stream, const Product& product);

}  // namespace ferry::ops::detail
