// Ferry's element types and reductions as MPI's.
#pragma once

#include <mpi.h>

#include "ferry/mpi/collectives.h"

namespace ferry::mpi::detail {

struct Reducer {
  MPI_Datatype type;
  MPI_Op operation;
};

const char* name_of(Reduction reduction) noexcept;

/// Throws `kInvalidArgument` if the type has no such reduction.
Reducer reducer_for(DType dtype, Reduction reduction);

}  // namespace ferry::mpi::detail
