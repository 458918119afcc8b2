#include "ferry/mpi/detail/machine.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "ferry/backends/native/threads.h"
#include "ferry/mpi/detail/check.h"
#include "ferry/mpi/detail/runtime.h"

namespace ferry::mpi::detail {

int share_machine(MPI_Comm communicator) {
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine),
        "MPI_Comm_split_type");
  int rank = 0, size = 0;
  MPI_Comm_rank(machine, &rank);
  MPI_Comm_size(machine, &size);
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  std::vector<cpu_set_t> all(size);
  const int code =
      MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine);
  MPI_Comm_free(&machine);
  check(code, "MPI_Allgather");
  ferry::detail::share_cores(static_cast<int>(std::ranges::count_if(all, [&](cpu_set_t other) {
    CPU_AND(&other, &other, &own);
    return CPU_COUNT(&other) != 0;
  })));
  return rank;
}

bool uses_direct_cuda() {
  const char* const setting = secure_getenv("FERRY_MPI_DIRECT");
  const std::string_view choice = setting ? setting : "";
  if (!choice.empty() && choice != "0" && choice != "1")
    throw Error(ErrorCode::kInvalidArgument, "FERRY_MPI_DIRECT must be 0 or 1");
  // The direct path blocks the caller. So it is the default only below MPI_THREAD_MULTIPLE, where
  // every access blocks anyway.
  if (choice == "0" || (choice.empty() && may_use_threads())) return false;
  // Open MPI and MPICH both have this function, but only in some builds and in different headers.
  const auto query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"));
  if (query && query() == 1) return true;
  if (choice.empty()) return false;
  throw Error(ErrorCode::kUnsupported, "FERRY_MPI_DIRECT is 1, but MPI reports no CUDA support");
}

}  // namespace ferry::mpi::detail
