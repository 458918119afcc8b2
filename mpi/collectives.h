// MPI's collectives on ordinary tensors and views, in stream order.
//
// These rules hold for all four functions in this header:
//
// - Each is collective, and may throw the errors that `Communicator` lists for collective calls.
// - It runs after the work that wrote its input, and later work on the stream of `where` runs after
//   it. The result is then current on the host, and on that stream's device if it fits there.
// - It waits for other ranks only if `where` is the host's default stream, or if MPI's thread level
//   is below `MPI_THREAD_MULTIPLE`. Otherwise it blocks only as an access to its operands would.
// - The errors that a function lists for its arguments change nothing. If all ranks throw the same
//   one, the communicator goes on working. Any other error, such as `kUninitialized` for an input
//   that nobody wrote, fails the communicator.
#pragma once

#include "ferry/mpi/communicator.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::mpi {

/// How `all_reduce` and `reduce_scatter` combine the ranks' values. Integers and floats of any size
/// have all four reductions.
enum class Reduction {
  kSum,      ///< Also for complex numbers. Sums of 16-bit floats are rounded after each addition.
  kProduct,  ///< Also for complex numbers.
  kMinimum,  ///< NaN if any rank has NaN. Also for booleans, where it means "all".
  kMaximum   ///< NaN if any rank has NaN. Also for booleans, where it means "any".
};

/// Replaces each element of `values`, on every rank, by its reduction over all ranks.
///
/// Throws `kInvalidArgument` if the element type has no such reduction, or `values` is read-only.
FERRY_API void all_reduce(const Where& where, const Communicator& ranks, const AnyView& values,
                          Reduction reduction = Reduction::kSum);

/// Replaces `values`, on every other rank, by the `values` of rank `root`.
///
/// Throws `kInvalidArgument` if there is no rank `root`, or `values` is read-only on another rank
/// than `root`.
FERRY_API void broadcast(const Where& where, const Communicator& ranks, const AnyView& values,
                         int root);

/// Fills `all`, on every rank, with the `part` of each rank in order. The parts are either stacked
/// along a new first axis or joined along their first axis: with 4 ranks and parts of shape
/// `{2, 3}`, `all` has the shape `{4, 2, 3}` or `{8, 3}`. `part` may overlap `all`.
///
/// Throws `kInvalidShape` if `all` has another shape, and `kInvalidArgument` if the element types
/// differ or `all` is read-only.
FERRY_API void all_gather(const Where& where, const Communicator& ranks, const AnyView& part,
                          const AnyView& all);

/// Reduces `all` over the ranks, splits the result along its first axis, and stores the nth piece
/// in the `part` of rank n. The shapes are related as in `all_gather`. `part` may overlap `all`.
///
/// Throws `kInvalidShape` if the shapes do not fit, and `kInvalidArgument` if the element types
/// differ, the type has no such reduction, or `part` is read-only.
FERRY_API void reduce_scatter(const Where& where, const Communicator& ranks, const AnyView& all,
                              const AnyView& part, Reduction reduction = Reduction::kSum);

}  // namespace ferry::mpi
