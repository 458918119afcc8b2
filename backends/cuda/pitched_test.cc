// The pitched copies that only CUDA has special cases for. The conformance kit tests the rest.
#include "backends/cuda/test_driver.h"
#include "ferry/backends/native/cpu.h"

namespace ferry::testing {
namespace {

class CudaPitched : public OnGpu {
 protected:
  static void copy(const Stream& on, const Device& from, const boost::any& source,
                   const boost::any& target, const std::vector<PitchedRegion>& boxes) {
    EXPECT_EQ(find_extension<IPitchedCopies>(backend_of(on.device()))
                  ->pitched_in(target, backend_of(from), source, boxes, backend_of(on)),
              SyncResult::kEnqueued);
  }

  static cuda::Memory holding(const Stream& on, const std::string& text) {
    const cuda::Memory memory(on.device(), text.size());
    memory.write(on, 0, std::as_bytes(std::span(text)));
    return memory;
  }

  static std::string text_of(const Stream& on, const cuda::Memory& memory) {
    std::string text(memory.size(), '?');
    memory.read(on, 0, std::as_writable_bytes(std::span(text)));
    return text;
  }

  static Device second_device() {
    return cuda::Context::wrap(new_context(), cuda::Ownership::kOwned).device();
  }
};

TEST_F(CudaPitched, TakesAPitchBeyondTheDriversLimit) {
  constexpr std::size_t kPitch = (std::size_t{1} << 32) + 8;
  if (cuda::Context(gpu).info().memory_bytes < 2 * kPitch) GTEST_SKIP() << "needs a larger card";
  const cuda::Memory wide(gpu, kPitch + 4);
  const cuda::Memory narrow = holding(stream, "........");
  std::string text = "abcdefgh";
  const native::FlatBox pageable(reinterpret_cast<std::byte*>(text.data()), text.size());
  copy(stream, host(), pageable, wide, {{0, 0, 4, {2, 4, kPitch}}});
  copy(stream, gpu, wide, narrow, {{1, 0, 3, {2, kPitch, 4}}});
  EXPECT_EQ(text_of(stream, narrow), "bcd.fgh.");
}

TEST_F(CudaPitched, CopiesBetweenContexts) {
  const Stream theirs = second_device().new_stream();
  const cuda::Memory source = holding(theirs, "abcdefghijklmnop");
  const cuda::Memory target = holding(stream, "..................");
  copy(stream, theirs.device(), source, target,
       {{0, 0, 1, {2, 2, 1}, {2, 8, 3}}, {0, 6, 1, {3, 4, 1}, {2, 1, 4}}, {13, 14, 3}});
  EXPECT_EQ(text_of(stream, target), "ac.ik.aei.bfj.nop.");
}

TEST_F(CudaPitched, DoesNotWaitForAGateToLoadItsKernels) {
  const Stream fresh = second_device().new_stream();
  const cuda::Memory source = holding(fresh, "abcdef");
  const cuda::Memory target = holding(fresh, "......");
  Hold hold(fresh);
  copy(fresh, fresh.device(), source, target, {{0, 0, 1, {2, 3, 1}, {3, 1, 2}}});
  hold.release();
  EXPECT_EQ(text_of(fresh, target), "adbecf");
}

}  // namespace
}  // namespace ferry::testing
