#include "ferry/backends/native/cpu.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using sim::Call;

TEST(Sim, AMissingWaitGivesAWrongAnswer) {
  const Stream stream = sim::new_device().new_stream();
  const auto x = tensor_of(ramp(4));
  Hold hold(stream);
  const auto access = x.read(stream);
  EXPECT_EQ(access.data()[1], -1);
  hold.release();
  stream.synchronize();
  EXPECT_EQ(access.data()[1], 1);
}

TEST(Sim, PoisonsFreedAndReusedMemory) {
  const Stream stream = sim::new_device().new_stream();
  const int* stale = nullptr;
  {
    const auto x = tensor_of(ramp(4));
    const auto access = x.read(stream);
    stale = access.data();
  }
  const SharedTensor<int> reuser({4});
  {
    const auto unwritten = reuser.write_only(stream);
  }
  EXPECT_EQ(contents(reuser), Ints(4, -1));

  fill_on(stream, reuser, 5);
  reuser.drop(stream.device());
  EXPECT_EQ(stale[0], -1);
}

TEST(Sim, FailsTheNthCallOnce) {
  const Device device = sim::new_device();
  sim::fail_nth(device, 2, Call::kCreateStream);
  const Stream stream = device.new_stream();
  EXPECT_FERRY_ERROR(device.new_stream(), kDevice, "simulated failure of stream creation");
  EXPECT_NO_THROW(device.new_stream());
  EXPECT_EQ(sim::calls(device, Call::kCreateStream), 3);

  sim::fail_nth(device, 1, Call::kAny, sim::Failure::kLater);
  stream.enqueue([] {});
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "simulated failure of enqueue");
  EXPECT_FERRY_ERROR(sim::calls(host()), kInvalidArgument, "not a simulated");
}

TEST(Sim, APitchedCopyIsOneCallAndPoisonsOnlyItsRows) {
  const Device device = sim::new_device();
  const Stream stream = device.new_stream();
  const boost::any source = backend_of(device).alloc_memory(8);
  Ints values(6, 7);
  const native::FlatBox target(reinterpret_cast<std::byte*>(values.data()), 24);
  const std::vector<PitchedRegion> boxes{{0, 4, 4, {2, 4, 8}}, {0, 20, 4}};
  sim::fail_nth(device, 1, Call::kCopy, sim::Failure::kLater);
  find_extension<IPitchedCopies>(backend_of(device))
      ->pitched_out(source, backend_of(host()), target, boxes, backend_of(stream));
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "simulated failure of copy");
  EXPECT_EQ(values, (Ints{7, -1, 7, -1, 7, -1}));
  EXPECT_EQ(sim::calls(device, Call::kCopy), 1);
}

TEST(Sim, CanDoWithoutPitchedCopies) {
  const Device device = sim::new_device({.pitched = false});
  EXPECT_EQ(find_extension<IPitchedCopies>(backend_of(device)), nullptr);
}

}  // namespace
}  // namespace ferry::testing
