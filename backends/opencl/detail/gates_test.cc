#include <atomic>
#include <deque>
#include <thread>

#include "backends/opencl/test_device.h"
#include "ferry/backends/opencl/detail/loader.h"
#include "ferry/framework/shared_library.h"

namespace ferry::testing {
namespace {

class OpenClGates : public OnOpenCl {
 protected:
  std::shared_ptr<void> close_gate(const Stream& on) const {
    return find_extension<IGates>(backend_of(on))->close_gate();
  }

  /// Allocates and frees. `destroyed` goes up when the driver destroys the buffer.
  _cl_mem* allocate_and_free(std::size_t bytes) {
    const boost::any memory = backend_of(device).alloc_memory(bytes);
    _cl_mem* const buffer = boost::any_cast<const opencl::Memory&>(memory).native();
    int (*on_destruction)(_cl_mem*, void (*)(_cl_mem*, void*), void*) = nullptr;
    SharedLibrary("OpenCL", {"libOpenCL.so.1"}, ErrorCode::kNoDevice)
        .bind(on_destruction, "clSetMemObjectDestructorCallback");
    const auto count = [](_cl_mem*, void* total) { ++*static_cast<std::atomic<int>*>(total); };
    EXPECT_EQ(on_destruction(buffer, count, &destroyed), 0);
    return buffer;
  }

  /// A driver may call back from a thread of its own.
  bool destroyed_reaches(int count) const {
    for (int i = 0; i < 5000 && destroyed < count; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return destroyed >= count;
  }

  std::atomic<int>& destroyed = counters.emplace_back(0);

 private:
  // They outlive a test, because its last callbacks may come after it.
  static inline auto& counters = *new std::deque<std::atomic<int>>;
};

TEST_F(OpenClGates, KeepABufferUntilAllAreOpen) {
  allocate_and_free(100);
  ASSERT_TRUE(destroyed_reaches(1));
  std::shared_ptr<void> first = close_gate(stream);
  allocate_and_free(100);
  std::shared_ptr<void> second = close_gate(device.new_stream());
  first.reset();
  stream.synchronize();
  EXPECT_EQ(destroyed, 1);
  second.reset();
  EXPECT_TRUE(destroyed_reaches(2));
}

TEST_F(OpenClGates, KeepAQueueWithoutHoldingUpItsWork) {
  const auto x = tensor_of(ramp(4));
  const std::shared_ptr<void> gate = close_gate(stream);
  _cl_command_queue* queue = nullptr;
  {
    const Stream other = device.new_stream();
    queue = opencl::native(other);
    launch(other, add_kernel(device).value(), {1, 4}, read_write(x), 1);
  }
  EXPECT_EQ(contents(x), ramp(4, 1));
  EXPECT_EQ(opencl::detail::cl().clFinish(queue), 0);
}

TEST_F(OpenClGates, DoNotLetKeptBuffersPileUp) {
  const std::shared_ptr<void> gate = close_gate(stream);
  const _cl_mem* const first = allocate_and_free(100);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(allocate_and_free(100), first);
  EXPECT_EQ(destroyed, 0);
  for (int i = 1; i < 4196; ++i) allocate_and_free(100 + i);
  EXPECT_TRUE(destroyed_reaches(100));
}

TEST_F(OpenClGates, LetThePinOfBorrowedMemoryEnd) {
  auto* const pinning = find_extension<IPinning>(backend_of(device));
  if (!pinning) GTEST_SKIP() << "only NVIDIA's devices pin";
  const native::FlatBox box(1 << 20);
  std::shared_ptr<void> owner(box.data(), [box](void*) {});
  std::shared_ptr<void> gate = close_gate(stream);
  EXPECT_NE(pinning->pin({std::shared_ptr<void>(), box.data()}, box.size()), nullptr);
  EXPECT_NE(pinning->pin(owner, box.size()), nullptr);
  EXPECT_GT(owner.use_count(), 1);
  gate.reset();
  EXPECT_EQ(owner.use_count(), 1);
}

}  // namespace
}  // namespace ferry::testing
