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

/// Sets each element of the last of `views` to `make()`, a formula with folds. It may depend only
/// on `views` and `option`, since it is not even built when the call is a repeat.
template <class Make>
void evaluate_rows(const char* name, const Stream& stream,
                   std::initializer_list<const AnyView*> views, double option, const Make& make) {
  gpu::repeat_or_run(name, stream, views, 1, {option}, [&] {
    const AnyView& out = **std::rbegin(views);
    const Shape kept = one_for_each_row(out.shape());
    evaluate(stream, {name, out.shape(), std::array{Result{out, make()}}, &kept});
  });
}

}  // namespace ferry::ops::detail
