// The group of MPI processes (ranks) that share distributed tensors.
#pragma once

#include <mpi.h>

#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"

namespace ferry::mpi {

namespace detail {
class Session;
}

/// What one rank has sent and received for the distributed tensors of a communicator. A message is
/// counted when it is enqueued, and counts once even if it travels in chunks. `all_reduce`,
/// `broadcast`, `all_gather` and `reduce_scatter` are not counted.
struct Traffic {
  std::uint64_t bytes_sent = 0;         ///< The size of the elements sent to other ranks.
  std::uint64_t bytes_received = 0;     ///< The size of the elements received from other ranks.
  std::uint64_t messages_sent = 0;      ///< One for each rank that an access sends to.
  std::uint64_t messages_received = 0;  ///< One for each rank that an access receives from.
};

/// A cheap handle to Ferry's own duplicate of an MPI communicator. Copies refer to the same
/// duplicate, and compare equal. Destroying the last handle does not wait for other ranks, and is
/// allowed after `MPI_Finalize`.
///
/// A *collective* call is one that every rank of the communicator must make, in the same order and
/// with the same layouts, shapes and types. Each rank chooses its own streams and devices.
///
/// Every collective call in `ferry::mpi`, apart from this class's constructor, may throw:
///
/// - `kInvalidArgument` if the call's stream is being captured into a graph, or after
///   `MPI_Finalize`.
/// - `kUnsupported` in a forked child, or on a thread that MPI's thread level does not allow to
///   call MPI.
/// - An error that *fails the communicator* on this rank, so that all its later collective calls
///   throw that error too. The code is `kInvalidArgument` if two ranks made different calls, and
///   `kDevice` if MPI reports an error or an awaited rank has left. If a rank's kernel, copy or
///   allocation fails on the way to a message, that rank and those that wait for it get the code of
///   that failure. An error that comes from another rank names that rank.
///
/// A call that does not block may return before such a failure is known. The error is then thrown
/// where you next wait for the affected elements, or by a later collective call.
class FERRY_API Communicator : public ferry::detail::Handle<detail::Session> {
 public:
  /// Duplicates `ranks`. Collective: it blocks until every rank has called it, and waits for ever
  /// for a rank that never does. If nobody has initialised MPI, this initialises it, and Ferry
  /// finalises it at exit. Ranks that may run on the same cores divide those cores among them: see
  /// `native::thread_count`.
  ///
  /// Throws:
  ///
  /// - `kInvalidArgument` for `MPI_COMM_NULL` or an intercommunicator, after `MPI_Finalize`, or if
  ///   `FERRY_MPI_DIRECT` is set to something other than 0 or 1.
  /// - `kUnsupported` in a forked child, on a thread that may not call MPI, or if
  ///   `FERRY_MPI_DIRECT` is 1 and MPI reports no CUDA support.
  /// - `kDevice` if MPI reports an error.
  explicit Communicator(MPI_Comm ranks = MPI_COMM_WORLD);

  /// This process's number, from 0 to `size() - 1`.
  int rank() const noexcept;
  /// The number of ranks.
  int size() const noexcept;
  /// This process's number among the communicator's ranks on the same machine, counted from 0. Use
  /// it to choose one of the machine's GPUs.
  int local_rank() const noexcept;
  /// This rank's totals since the communicator was made.
  Traffic traffic() const noexcept;

  /// A barrier that also checks for errors. Collective: it blocks until all ranks have made this
  /// call and their earlier messages have ended. Throws, and fails the communicator, if any rank
  /// has failed or the ranks' calls so far differ.
  void synchronize() const;
};

}  // namespace ferry::mpi
