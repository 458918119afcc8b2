// Ferry as a guest of the process's MPI: starting it if nobody has, and tidying up before it ends.
#pragma once

#include <memory>
#include <string>

#include "ferry/mpi/detail/watch.h"

namespace ferry::mpi::detail {

/// Initialises MPI if nobody has, and then also finalises it at exit. Throws `kInvalidArgument` if
/// it has been finalised.
void start_mpi();

/// Whether Ferry's own threads may call MPI: whether its level is `MPI_THREAD_MULTIPLE`.
bool may_use_threads() noexcept;
bool may_call_mpi_here() noexcept;
bool is_forked_child() noexcept;
/// Throws `kUnsupported`, naming the level that this thread would need.
void require_thread_level();

/// Has `watch` attended to until every rank has left it. That is done by a thread, if one may, and
/// always by `attend_to_all` and in `MPI_Finalize`.
void enlist(std::shared_ptr<Watch> watch);
void attend_to_all() noexcept;

/// Has the process wait at exit for the messages in streams, before this backend's driver shuts
/// down. The backend is open.
void finish_before_exit(const std::string& backend);

}  // namespace ferry::mpi::detail
