// Initialises MPI if nobody has, and closes Ferry's communicators before MPI is finalised.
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
/// Throws unless `may_call_mpi_here`: `kInvalidArgument` after `MPI_Finalize`, and `kUnsupported`
/// in a forked child or on a thread that MPI's thread level rules out.
void require_thread_level();

/// Registers `watch`, so that `Watch::attend` is called until every rank has left. `attend_to_all`
/// and `MPI_Finalize` call it, and so does a background thread if `may_use_threads`.
void enlist(std::shared_ptr<Watch> watch);
void attend_to_all() noexcept;

/// Makes the process wait at exit for the messages that are enqueued on streams, before the driver
/// of `backend` shuts down. The backend must be open already.
void finish_before_exit(const std::string& backend);

}  // namespace ferry::mpi::detail
