#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/sums_of_products.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/thin_product.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

using detail::Apart;
using detail::last_extent;

constexpr char kLinear[] = "linear";

/// One kernel for all of it, if the backend has that.
bool try_fused(const Stream& stream, const AnyView& x, const AnyView& weights, const AnyView& bias,
               const AnyView& out, const Shape& rows_in, const Shape& rows_out,
               const LinearOptions& options) {
  for (const AnyView* view : {&x, &weights, &bias, &out}) {
    if (!view->is_dense() || view->dtype() != out.dtype()) return false;
  }
  if (rows_in[1] > detail::kLongestPlainSum) return false;
  const auto dense = AnyTensor::from_dense;
  const AnyTensor a = dense(x).reshaped(rows_in), b = dense(weights), offsets = dense(bias),
                  c = dense(out).reshaped(rows_out);
  const GemmOptions plain{.transpose_b = options.transposed,
                          .beta = options.accumulate ? 1.0 : 0.0};
  return detail::runs_with_room([&] {
    const Apart left(a, c), right(b, c), added(offsets, c);
    const Linear layer{
        {left, right, c, plain, 1, rows_in[0], rows_out[1], rows_in[1]}, added, options.activation};
    return detail::Reals::has(c.dtype()) ? try_run(stream, layer)
                                         : try_run(stream, detail::HalfLinear{layer});
  });
}

}  // namespace

void linear(const StreamAt& at, const AnyView& x, const AnyView& weights, const AnyView& bias,
            const AnyView& out, const LinearOptions& options) {
  const Stream& stream = at;
  const bool has_bias = detail::is_given(bias);
  const detail::Checks checks(kLinear, {&x, &weights, detail::optional(bias), &out});
  const std::int64_t inputs = last_extent(x.shape()), outputs = last_extent(out.shape());
  checks.shapes(
      x.shape().rank() > 0 &&
          detail::one_for_each_row(x.shape()) == detail::one_for_each_row(out.shape()) &&
          weights.shape() ==
              (options.transposed ? Shape{outputs, inputs} : Shape{inputs, outputs}) &&
          (!has_bias || bias.shape() == Shape{outputs}),
      options.transposed
          ? "x of [..., in], weights of [out, in], bias of [out] and an output of [..., out]"
          : "x of [..., in], weights of [in, out], bias of [out] and an output of [..., out]");
  if (out.size() == 0) return;
  const std::size_t rows = out.size() / outputs;
  const Shape rows_in{rows, inputs}, rows_out{rows, outputs};
  if (gpu::try_thin(stream,
                    {x,
                     weights,
                     bias,
                     out,
                     static_cast<std::int64_t>(rows),
                     outputs,
                     inputs,
                     {.transpose_b = options.transposed, .beta = options.accumulate ? 1.0 : 0.0},
                     options.activation}))
    return;
  if (has_bias && try_fused(stream, x, weights, bias, out, rows_in, rows_out, options)) return;

  // The leading axes of a view may have gaps between them, and then cannot be joined.
  const auto joins = [](const AnyView& view) {
    return view.is_dense() || view.shape().rank() <= 2;
  };
  const AnyView a = joins(x) ? x.reshaped(rows_in)
                             : detail::dense_as(kLinear, stream, x, x.dtype()).reshaped(rows_in);
  const DType computed = detail::computed_for(out.dtype());
  const bool can_store =
      out.dtype() == computed || (x.dtype() == out.dtype() && weights.dtype() == out.dtype());
  if (!has_bias && options.activation == Activation::kNone && can_store && joins(out))
    return gemm(stream, a, weights, out.reshaped(rows_out),
                {.transpose_b = options.transposed, .beta = options.accumulate ? 1.0 : 0.0});

  const AnyTensor product(computed, out.shape(), "linear's product");
  gemm(stream, a, weights, product.reshaped(rows_out), {.transpose_b = options.transposed});
  Expr result = activate(options.activation, has_bias ? product + bias : Expr(product));
  if (options.accumulate) result = std::move(result) + out;
  detail::evaluate(kLinear, stream, out, result);
}

}  // namespace ferry::ops
