// Tensors across the processes of an MPI job.
#pragma once

#include "ferry/ferry.h"
#include "ferry/mpi/collectives.h"
#include "ferry/mpi/communicator.h"
#include "ferry/mpi/files.h"
#include "ferry/mpi/layout.h"
#include "ferry/mpi/tensor.h"
