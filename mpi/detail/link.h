// The blocking calls to MPI that move data. They end with an error where MPI's own would hang.
#pragma once

#include <boost/container/small_vector.hpp>
#include <functional>
#include <memory>
#include <vector>

#include "ferry/mpi/detail/watch.h"

namespace ferry::mpi::detail {

/// A rank's connection to the others. Only one thread at a time may use it, in the order of steps.
class Link {
 public:
  struct Buffer {
    int peer;
    void* data;
    std::size_t size;
  };
  using Buffers = boost::container::small_vector<Buffer, 8>;
  /// Starts a nonblocking collective, and returns MPI's code.
  using Collective = std::function<int(MPI_Comm, MPI_Request*)>;

  /// Collective over `parent`, which it duplicates.
  explicit Link(MPI_Comm parent);

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return size_; }
  MPI_Comm communicator() const noexcept { return data_; }
  Watch& watch() const noexcept { return *watch_; }

  // If one of these throws, this rank has failed, and MPI may go on using the buffers.

  void exchange(const Step& step, const Buffers& sends, const Buffers& receives);
  /// Checks that all ranks have made the same calls so far, and then runs `start`, unless that is
  /// empty. The check is needed because MPI's collectives are undefined if the ranks' arguments
  /// differ, and cannot be cancelled if a rank never joins in.
  void collective(const Step& step, const Collective& start);

  /// Tells the other ranks of the exception that is being handled, as this rank's own failure.
  void report(const Step& step) const noexcept;

 private:
  struct Pending {
    std::optional<int> peer;  // None for a collective.
    bool is_receive = false;
    bool is_cancelling = false;
  };

  void agree(const Step& step);
  void run(const Step& step, const Collective& start);
  void wait(const Step& step);
  /// The slow part of `wait`: it also questions the awaited ranks, and looks for their notices.
  void wait_with_suspicion(const Step& step);
  bool test();
  void ask_those_awaited(const Step& step);
  void cancel_behind_strays();
  void cancel(std::size_t request);
  void let_transfers_end(const Step& step);
  [[noreturn]] void give_up(const Step& step, const Error& error);

  MPI_Comm data_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::uint64_t tags_ = 0;
  std::shared_ptr<Watch> watch_;
  std::vector<MPI_Request> requests_;
  std::vector<Pending> pending_;  // For each request.
  std::vector<int> completed_;
  std::vector<MPI_Status> statuses_;
  std::optional<int> cancelled_from_;  // The peer of a receive that was cancelled unmatched.
};

}  // namespace ferry::mpi::detail
