// One pass over a shape that computes formulas. Nearly every operation is a job.
#pragma once

#include <span>

#include "ferry/ferry.h"
#include "ferry/ops/detail/graph.h"

namespace ferry::ops::detail {

struct Result {
  const AnyView& out;
  const Expr& formula;
  /// `out` has the job's `kept` shape. Otherwise it has the job's whole shape.
  bool is_per_row = false;
};

/// A row is all the elements that differ only along the folded axes. Each fold in a formula gives
/// one value for a row, which later steps see at all of that row's elements. So softmax is
/// `e / fold(kSum, e)`, with `e = exp(x - fold(kMax, x))`.
struct Job {
  const char* name;  // Of the operation, for errors and the trace.
  const Shape& shape;
  std::span<const Result> results;
  /// `shape` with 1 for each folded axis. Null if there are no folds.
  const Shape* kept = nullptr;
};

/// Checks the inputs' shapes and types, and enqueues the work. Inputs may overlap outputs, and are
/// then read as they were. A job with folds must have a shape that is not empty, or no rows.
void evaluate(const Stream& stream, const Job& job);

/// A job that sets each element of `out`.
void evaluate(const char* name, const Stream& stream, const AnyView& out, const Expr& formula);

/// A new dense tensor with the elements of `x`, on the stream's device if there is room.
AnyView copy_of(const Stream& stream, const AnyView& x);

/// `x`, or a copy of it if it overlaps one of `outputs`.
AnyView apart_from(const Stream& stream, const AnyView& x,
                   std::initializer_list<const AnyView*> outputs);

/// For an output that is written in several steps: `x` as it is now, and any error in reading it.
AnyView safe_from(const char* operation, const Stream& stream, const AnyView& x,
                  const AnyView& out);

/// What the tensors of `formula` broadcast to. If they do not, `evaluate` will say so.
Shape shape_of(const char* name, const Expr& formula);

/// What holds the values of `formula` as a job would compute them for an output of type `out`.
DType dtype_computed(const char* name, const Expr& formula, DType out);

}  // namespace ferry::ops::detail
