#include "ferry/ops/detail/product.h"

#include <functional>
#include <utility>

#include "ferry/ops/detail/implementations.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/detail/sums_of_products.h"

namespace ferry::ops::detail {
namespace {

/// A `Gemm` that was added after the backend's `StridedGemm` is meant to replace both.
bool takes_strides(const Device& device) {
  const std::string& backend = device.hardware().backend;
  return last_added(implementations<StridedGemm>(), backend) >
         last_added(implementations<Gemm>(), backend);
}

AnyView transposed(const AnyView& x) {
  return x.shape().rank() == 2 ? x.permute({1, 0}) : x.permute({0, 2, 1});
}

bool has_contiguous_rows(const AnyView& x) {
  if (x.is_dense() || x.size() == 0) return true;
  return (x.shape().rank() == 2 ? x.block({{0, 1}}) : x.block({{0, 1}, {0, 1}})).is_dense();
}

/// If the work will fall back to the host, copying on the device would move the data for nothing.
Stream worker_for(const Stream& stream) {
  return multiplies(stream.device()) ? stream : host().default_stream();
}

AnyTensor dense_copy(const Stream& stream, const AnyView& x) {
  AnyTensor copy(x.dtype(), x.shape(), "gemm's packed operand");
  copy.copy_from(stream, x);
  return copy;
}

/// The operands as the primitives want them: c by rows, and a flag for an input by columns.
struct Oriented {
  explicit Oriented(const Product& product)
      : a(product.a), b(product.b), c(product.c), options(product.options), sizes(product.sizes()) {
    if (lies_by_columns(c)) {  // c' = b' a'
      a = transposed(product.b);
      b = transposed(product.a);
      c = transposed(c);
      std::swap(sizes.m, sizes.n);
    }
    options.transpose_a = lies_by_columns(a);
    options.transpose_b = lies_by_columns(b);
    if (options.transpose_a) a = transposed(a);
    if (options.transpose_b) b = transposed(b);
  }

  AnyView a, b, c;
  GemmOptions options;
  Sizes sizes;
};

/// Calls `work(op)` with a dense copy in place of each operand that is not `usable`, and copies the
/// result back if `work` returns true. The copies are made on `stream`.
template <class Usable, class Work>
bool with_packing(const Stream& stream, const Oriented& given, Usable usable, Work work) {
  Oriented op = given;
  if (!usable(op.a)) op.a = dense_copy(stream, op.a);
  if (!usable(op.b)) op.b = dense_copy(stream, op.b);
  if (usable(op.c)) return work(op);
  op.c = op.options.beta == 0 ? AnyTensor(op.c.dtype(), op.c.shape(), "gemm's packed result")
                              : dense_copy(stream, op.c);
  if (!work(op)) return false;
  given.c.copy_from(stream, op.c);
  return true;
}

void run_dense(const Stream& stream, const Oriented& op) {
  const auto [batch, m, n, k] = op.sizes;
  run(stream, Gemm{AnyTensor::from_dense(op.a), AnyTensor::from_dense(op.b),
                   AnyTensor::from_dense(op.c), op.options, batch, m, n, k});
}

}  // namespace

bool lies_by_columns(const AnyView& x) {
  if (x.is_dense()) return false;
  const AnyView turned = transposed(x);
  return turned.is_dense() || (!has_contiguous_rows(x) && has_contiguous_rows(turned));
}

Product Product::of(const AnyView& a, const AnyView& b, const AnyView& c, GemmOptions options) {
  const bool turn_a = std::exchange(options.transpose_a, false);
  const bool turn_b = std::exchange(options.transpose_b, false);
  return {turn_a ? transposed(a) : a, turn_b ? transposed(b) : b, c, options};
}

Sizes Product::sizes() const {
  const std::size_t down = c.shape().rank() - 2;
  return {down == 1 ? c.shape()[0] : 1, c.shape()[down], c.shape()[down + 1], b.shape()[down]};
}

Product Product::apart(const Stream& stream) const {
  const auto separate = [&](const AnyView& input) -> AnyView {
    if (!input.overlaps(c)) return input;
    const Stream worker = worker_for(stream);
    // Copy in the input's own memory order, since that moves whole contiguous runs.
    if (lies_by_columns(input)) return transposed(dense_copy(worker, transposed(input)));
    return dense_copy(worker, input);
  };
  return {separate(a), separate(b), c, options};
}

bool multiplies(const Device& device) {
  return last_added(implementations<Gemm>(), device.hardware().backend) != 0;
}

bool may_pack(const Device& device, const Product& product) {
  const Oriented op(product);
  return !takes_strides(device) || !has_contiguous_rows(op.a) || !has_contiguous_rows(op.b) ||
         !has_contiguous_rows(op.c);
}

void multiply(const Stream& stream, const Product& product) {
  if (try_as_sums(stream, product)) return;
  const Stream worker = worker_for(stream);
  if (product.a.dtype() != product.c.dtype() || product.b.dtype() != product.c.dtype()) {
    with_packing(worker, Oriented(product), has_contiguous_rows, [&](const Oriented& op) {
      const auto [batch, m, n, k] = op.sizes;
      run(stream, MixedGemm{{op.a, op.b, op.c, op.options, batch, m, n, k}});
      return true;
    });
    return;
  }
  const auto dense = [&](const Oriented& op) {
    run_dense(stream, op);
    return true;
  };
  const auto strided = [&](const Oriented& op) {
    if (op.a.is_dense() && op.b.is_dense() && op.c.is_dense()) return dense(op);
    const auto [batch, m, n, k] = op.sizes;
    const StridedGemm primitive{op.a, op.b, op.c, op.options, batch, m, n, k};
    if (multiplies(stream.device())) return try_run(stream, primitive);
    run_on_host(implementations<StridedGemm>(), stream, &primitive);
    return true;
  };
  const Oriented op(product);
  if (takes_strides(worker.device()) && with_packing(worker, op, has_contiguous_rows, strided))
    return;
  with_packing(worker, op, std::mem_fn(&AnyView::is_dense), dense);
}

}  // namespace ferry::ops::detail
