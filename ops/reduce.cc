#include "ferry/ops/detail/reduce.h"

#include <algorithm>
#include <cmath>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/types.h"

namespace ferry::ops {
namespace {

using detail::Op;

[[noreturn]] void refuse(const char* operation, const char* why, const Shape& shape,
                         const AnyView& out) {
  throw Error(ErrorCode::kInvalidShape, std::string(operation) + ": " + why + ": " +
                                            to_string(shape) + " into " + to_string(out.shape()));
}

/// `out` with the rank of `shape`.
AnyView with_all_axes(const char* operation, const Shape& shape, const AnyView& out) {
  const std::span<const std::int64_t> all = shape.extents(), kept = out.shape().extents();
  if (std::ranges::equal(
          kept, all, [](std::int64_t own, std::int64_t whole) { return own == whole || own == 1; }))
    return out;
  if (kept.size() + 1 == all.size() && std::ranges::equal(kept, all.first(kept.size())))
    return detail::with_last_axis(out);
  if (kept.empty()) return out.reshaped(Shape(std::vector<std::int64_t>(all.size(), 1)));
  refuse(operation,
         "the output must have the extent 1 for each axis to reduce, or be a scalar, or lack the "
         "last axis",
         shape, out);
}

void reduce_formula(const char* operation, const Stream& stream, Op fold, const Expr& formula,
                    const AnyView& out) {
  detail::reduce(operation, stream, fold, formula, detail::shape_of(operation, formula), out);
}

}  // namespace

void detail::reduce(const char* operation, const Stream& stream, Op fold, const Expr& formula,
                    const Shape& shape, const AnyView& out, bool is_mean) {
  if (finds_position(fold) && !Indices::has(out.dtype()))
    refuse_type(operation, "an int64 or int32 output", out.dtype());
  if (is_mean && !Floats::has(out.dtype()))
    refuse_type(operation, "an output of " + Floats::names(), out.dtype());
  const AnyView kept = with_all_axes(operation, shape, out);
  const std::size_t count = out.size() == 0 ? 1 : shape.size() / out.size();
  if (finds_position(fold) && out.dtype() == DType::kInt32 && count - 1 > INT32_MAX && count != 0)
    refuse_type(operation, "an int64 output for so many values", out.dtype());
  Expr value = Graph::fold(fold, formula);
  if (is_mean) value = std::move(value) / static_cast<double>(count);
  evaluate(stream, {operation, shape, std::array{Result{kept, value, true}}, &kept.shape()});
  if (count != 0) return;
  if (fold != Op::kSum) refuse(operation, "there are no values", shape, out);
  evaluate(operation, stream, out, is_mean ? NAN : 0.0);
}

void sum(const StreamAt& stream, const Expr& formula, const AnyView& out) {
  reduce_formula("sum", stream, Op::kSum, formula, out);
}

void mean(const StreamAt& stream, const Expr& formula, const AnyView& out) {
  detail::reduce("mean", stream, Op::kSum, formula, detail::shape_of("mean", formula), out, true);
}

void max(const StreamAt& stream, const Expr& formula, const AnyView& out) {
  reduce_formula("max", stream, Op::kMax, formula, out);
}

void min(const StreamAt& stream, const Expr& formula, const AnyView& out) {
  reduce_formula("min", stream, Op::kMin, formula, out);
}

void argmax(const StreamAt& stream, const Expr& formula, const AnyView& out) {
  reduce_formula("argmax", stream, Op::kArgmax, formula, out);
}

void argmin(const StreamAt& stream, const Expr& formula, const AnyView& out) {
  reduce_formula("argmin", stream, Op::kArgmin, formula, out);
}

}  // namespace ferry::ops
