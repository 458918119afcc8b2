// The tests' `main`. Only the first rank reports, and a test fails there if it fails anywhere.
#include "mpi/tests/ranks.h"

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <thread>

namespace ferry::testing {
namespace {

std::atomic<std::uint64_t> bytes{0}, messages{0}, collectives{0};

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

/// Sleeps, because there are more ranks than cores and MPICH never yields.
bool any_rank(bool condition) {
  int any = condition ? 1 : 0, is_done = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  PMPI_Iallreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
  while (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), is_done == 0)
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  return any != 0;
}

class Listener : public ::testing::EmptyTestEventListener {
  void OnTestPartResult(const ::testing::TestPartResult& result) override {
    if (!result.failed() || world_rank() == 0) return;
    std::cerr << ("on rank " + std::to_string(world_rank()) + ", at line " +
                  std::to_string(result.line_number()) + ": " + result.message() + '\n');
  }
  void OnTestEnd(const ::testing::TestInfo& test) override {
    if (any_rank(test.result()->Failed()) && world_rank() == 0) ADD_FAILURE() << "a rank failed";
  }
};

}  // namespace

Sent sent_so_far() { return {bytes, messages, collectives}; }

bool has_thread_multiple() {
  int level = 0;
  MPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE;
}

void on_first(int count, const std::function<void(const mpi::Communicator&)>& body) {
  meet_outside_ferry();
  MPI_Comm some = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() < count ? 0 : MPI_UNDEFINED, 0, &some);
  if (some == MPI_COMM_NULL) return;
  const mpi::Communicator ranks(some);
  MPI_Comm_free(&some);
  ASSERT_EQ(ranks.size(), count) << "this test needs more ranks";
  body(ranks);
}

void meet_outside_ferry() { any_rank(false); }

Ints indices_in(const Shape& shape, const mpi::Box& box, int offset) {
  return contents(tensor_of(ramp(shape.size(), offset)).reshaped(shape).block(box));
}

void write_indices(const Stream& stream, const mpi::Tensor<int>& tensor, const mpi::Layout& layout,
                   int offset) {
  const SharedTensor<int> all = tensor_of(ramp(tensor.shape().size(), offset));
  tensor.write_only(stream, layout)
      .copy_from(stream, all.reshaped(tensor.shape()).block(layout.box()));
}

}  // namespace ferry::testing

// MPI's profiling interface lets a program put its own functions in front of MPI's.
extern "C" int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag,
                         MPI_Comm ranks, MPI_Request* request) {
  if (tag != 0) {
    ferry::testing::bytes += count;
    ++ferry::testing::messages;
  }
  return PMPI_Isend(data, count, type, peer, tag, ranks, request);
}

extern "C" int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type,
                              MPI_Op operation, MPI_Comm ranks, MPI_Request* request) {
  // Closing a communicator uses others, at any time.
  if (operation == MPI_MAX) ++ferry::testing::collectives;
  return PMPI_Iallreduce(in, out, count, type, operation, ranks, request);
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, std::getenv("FUNNELED") ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE,
                  &level);
  testing::InitGoogleTest(&argc, argv);
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_xml_generator());
  if (ferry::testing::world_rank() != 0)
    delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new ferry::testing::Listener);
  const ferry::mpi::Communicator outlives_mpi;
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  const bool refuses = ferry::testing::throws([&] { outlives_mpi.synchronize(); },
                                              ferry::ErrorCode::kInvalidArgument, "finalised");
  return refuses ? status : 1;
}
