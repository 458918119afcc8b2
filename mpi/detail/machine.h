// What a rank learns about its machine and its MPI when it joins a communicator.
#pragma once

#include <mpi.h>

namespace ferry::mpi::detail {

/// Collective. Limits the host's loops to this rank's share of the cores that other ranks may use
/// too, and returns its place among the ranks on this machine.
int share_machine(MPI_Comm communicator);

/// Whether to give MPI addresses on a CUDA device. Throws `kUnsupported` if FERRY_MPI_DIRECT asks
/// for that and this MPI reports no CUDA support.
bool uses_direct_cuda();

}  // namespace ferry::mpi::detail
