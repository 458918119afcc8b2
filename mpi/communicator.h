// The ranks that share distributed tensors.
//
// A *collective* call is one that every rank of the communicator must make, in the same order and
// with the same layouts, shapes and types. Streams and devices may differ. If a rank fails in one,
// makes another, or leaves, the ranks that wait for it throw an error that names it. On those ranks
// the communicator has then failed, and every later call throws that error.
#pragma once

#include <mpi.h>

#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"

namespace ferry::mpi {

namespace detail {
class Session;
}

/// What this rank's distributed tensors have exchanged, counted when it is enqueued. A message that
/// travels in chunks counts once. The functions of collectives.h are not counted.
struct Traffic {
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t messages_sent = 0;
  std::uint64_t messages_received = 0;
};

/// A cheap handle to Ferry's own duplicate of an MPI communicator. Destroying the last one blocks
/// for nothing, and may come after `MPI_Finalize`.
class FERRY_API Communicator : public ferry::detail::Handle<detail::Session> {
 public:
  /// Collective, and blocks. If nobody has initialised MPI, this does, and finalises it at exit.
  /// Throws `kInvalidArgument` for a null communicator or an intercommunicator, or after
  /// `MPI_Finalize`.
  explicit Communicator(MPI_Comm ranks = MPI_COMM_WORLD);

  int rank() const noexcept;
  int size() const noexcept;
  /// Its place among this communicator's ranks on this machine, to choose a GPU by.
  int local_rank() const noexcept;
  Traffic traffic() const noexcept;

  /// Collective. Blocks until all ranks have made this call and their earlier messages have ended.
  /// Throws if any has failed, or has made other calls than this one.
  void synchronize() const;
};

}  // namespace ferry::mpi
