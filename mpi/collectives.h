// MPI's collectives on ordinary tensors and views, in stream order.
//
// Each is collective, as communicator.h describes. It follows the work that wrote its input, and
// the stream's later work follows it. The result is then current on the host, and on the stream's
// device if it fits there. Each blocks only on the host's default stream, or if MPI's thread level
// is below `MPI_THREAD_MULTIPLE`. Shapes or types that do not fit together are `kInvalidShape` or
// `kInvalidArgument`, and change nothing.
#pragma once

#include "ferry/mpi/communicator.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::mpi {

/// For integers and floats of any size. Complex numbers have only the first two. Booleans have only
/// the last two, which are "all" and "any".
enum class Reduction { kSum, kProduct, kMinimum, kMaximum };

/// Replaces each element by its reduction over the ranks.
FERRY_API void all_reduce(const Where& where, const Communicator& ranks, const AnyView& values,
                          Reduction reduction = Reduction::kSum);

/// Replaces the elements by those of rank `root`.
FERRY_API void broadcast(const Where& where, const Communicator& ranks, const AnyView& values,
                         int root);

/// `all` gets each rank's `part` in turn. Its shape is that of the parts when they are stacked
/// along a new first axis, or joined along their first.
FERRY_API void all_gather(const Where& where, const Communicator& ranks, const AnyView& part,
                          const AnyView& all);

/// Reduces `all` over the ranks, and gives each its own `part`. The shapes are as in `all_gather`.
FERRY_API void reduce_scatter(const Where& where, const Communicator& ranks, const AnyView& all,
                              const AnyView& part, Reduction reduction = Reduction::kSum);

}  // namespace ferry::mpi
