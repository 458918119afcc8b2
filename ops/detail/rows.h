// Shorthands for the jobs whose rows lie along the last axis.
#pragma once

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/repeats.h"

namespace ferry::ops::detail {

inline Expr row_sum(Expr x) { return Graph::fold(Op::kSum, std::move(x)); }

/// A new tensor with a value for each row of `x`, in the type that `x` computes in.
inline AnyView row_values(const AnyView& x) {
  return AnyTensor(computed_for(x.dtype()), one_for_each_row(x.shape()), "a value for each row");
}

/// Sets each element of `out` to a formula with folds.
inline void evaluate_rows(const char* name, const Stream& stream, const AnyView& out,
                          const Expr& formula) {
  const Shape kept = one_for_each_row(out.shape());
  evaluate(stream, {name, out.shape(), std::array{Result{out, formula}}, &kept});
}

/// The same with `make()` as the formula, which is not even built when the call is a repeat. It may
/// depend only on `views`, of which the last is the output, and on `option`.
template <class Make>
void evaluate_rows(const char* name, const Stream& stream,
                   std::initializer_list<const AnyView*> views, double option, const Make& make) {
  gpu::repeat_or_run(name, stream, views, 1, option,
                     [&] { evaluate_rows(name, stream, **std::rbegin(views), make()); });
}

}  // namespace ferry::ops::detail
