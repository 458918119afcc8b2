// What a rank learns about its machine and its MPI when it joins a communicator.
#pragma once

#include <mpi.h>

namespace ferry::mpi::detail {

/// Collective. Divides the threads for the host's loops by the number of ranks that may run on this
/// rank's cores. Returns this rank's number among the ranks on its machine.
int share_machine(MPI_Comm communicator);

/// Whether to give MPI addresses on a CUDA device. Throws `kUnsupported` if FERRY_MPI_DIRECT asks
/// for that and this MPI reports no CUDA support.
bool uses_direct_cuda();

}  // namespace ferry::mpi::detail
