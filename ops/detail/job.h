// Jobs: one pass over a shape that computes one or more formulas. Nearly every operation is a job.
//
// The other files of this folder take a job through these forms, in this order:
// - A graph (graph.h) is the tree of nodes behind an `Expr`. A *fold* is a node that reduces.
// - A listing (listing.h) is the job's graph as a flat list of steps, without tensors or numbers.
// - A program (program.h) is a listing in which every value has been given a type.
// - A plan (plan.h) cuts a long program into parts that each fit one kernel. Plans are cached.
// - A task (task.h) is one part together with its operands. ops/host interprets tasks, and ops/gpu
//   generates a kernel for each.
//
// If the operands do not fit the device, pieces.h runs the plan once for each piece of the shape.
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

/// Prepares an input of an operation that writes `out` in several steps. Returns `x`, or a copy if
/// it overlaps `out`. Any error that reading `x` would cause is thrown here, before `out` changes.
AnyView safe_from(const char* operation, const Stream& stream, const AnyView& x,
                  const AnyView& out);

/// The shape that the tensors of `formula` broadcast to. Shapes that do not broadcast are no error
/// here; `evaluate` reports them.
Shape shape_of(const char* name, const Expr& formula);

/// The type in which a job would compute `formula` for an output of type `out`.
DType dtype_computed(const char* name, const Expr& formula, DType out);

}  // namespace ferry::ops::detail
