// What the tests on several ranks share. Every rank runs every test.
#pragma once

#include <cstdint>

#include "ferry/mpi/mpi.h"
#include "tests/support/views.h"

namespace ferry::testing {

/// What this process has really given MPI to send, apart from Ferry's questions and notices.
struct Sent {
  std::uint64_t bytes = 0;
  std::uint64_t messages = 0;
  std::uint64_t collectives = 0;
};
Sent sent_so_far();

bool has_thread_multiple();

/// Runs `body` on a communicator of the first `count` ranks. The others pass it by.
void on_first(int count, const std::function<void(const mpi::Communicator&)>& body);

/// For a barrier of the user's own, in which a rank is not in Ferry.
void meet_outside_ferry();

/// Writes each element's row-major index, plus `offset`, to this rank's box of `layout`.
void write_indices(const Stream& stream, const mpi::Tensor<int>& tensor, const mpi::Layout& layout,
                   int offset = 0);
/// What that gives for a box.
Ints indices_in(const Shape& shape, const mpi::Box& box, int offset = 0);

}  // namespace ferry::testing
