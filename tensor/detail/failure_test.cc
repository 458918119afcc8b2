// What is left when an allocation, a transfer or the user's code fails.
#include "tests/support/count_allocations.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using sim::Call;
using sim::Failure;

class Fault : public ::testing::Test {
 protected:
  void abandon_write() {
    try {
      const auto access = x.write_only(stream);
      stream.enqueue([data = access.data()] { data[0] = -5; });
      throw std::runtime_error("planted");
    } catch (const std::runtime_error&) {  // Ignored: it is planted.
    }
  }

  const Device device = sim::new_device();
  const Stream stream = device.new_stream();
  const SharedTensor<int> x = tensor_of(ramp(4), "x");
};

TEST_F(Fault, AFailedAllocationOrCopyCanBeRetried) {
  sim::fail_nth(device, 1, Call::kAllocate);
  EXPECT_FERRY_ERROR(x.read_write(stream), kOutOfMemory, "tensor 'x' on " + device.name());
  sim::fail_nth(device, 1, Call::kCopy);
  EXPECT_FERRY_ERROR(x.read_write(stream), kDevice, "bytes [0, 16)");
  EXPECT_FALSE(x.is_current(device));
  EXPECT_TRUE(x.is_current(host()));
  add_on(stream, x, 1);
  EXPECT_EQ(contents(x), ramp(4, 1));
}

TEST_F(Fault, AnUploadThatFailsLaterIsNeverCurrent) {
  sim::fail_nth(device, 1, Call::kCopy, Failure::kLater);
  touch(x, stream);
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "simulated failure of copy");
  EXPECT_FALSE(x.is_current(device));
  EXPECT_FERRY_ERROR(x.read(stream), kDevice, "simulated failure of copy");
  add_on(device.new_stream(), x, 1);
  EXPECT_EQ(contents(x), ramp(4, 1));
}

TEST_F(Fault, ADownloadThatFailsLaterCanBeRetried) {
  add_on(stream, x, 1);
  sim::fail_nth(device, 1, Call::kCopy, Failure::kLater);
  EXPECT_FERRY_ERROR(contents(x), kDevice, "simulated failure of copy");
  EXPECT_EQ(contents(x), ramp(4, 1));
  EXPECT_NO_THROW(stream.synchronize());
}

TEST_F(Fault, DropKeepsTheCopyIfSavingFails) {
  add_on(stream, x, 1);
  sim::fail_nth(device, 1, Call::kCopy, Failure::kLater);
  EXPECT_FERRY_ERROR(x.drop(device), kDevice, "cannot drop");
  EXPECT_EQ(contents(x), ramp(4, 1));
}

TEST_F(Fault, DropDoesNotTrustAPrefetchThatMayStillFail) {
  delay(stream);
  add_on(stream, x, 1);
  sim::fail_nth(device, 1, Call::kCopy, Failure::kLater);
  x.prefetch(host());
  x.drop(device);
  EXPECT_EQ(contents(x), ramp(4, 1));
}

TEST_F(Fault, AnAbandonedWriteLeavesAnotherCopysContents) {
  touch(x, stream);
  abandon_write();
  EXPECT_FALSE(x.is_current(device));
  add_on(stream, x, 1);
  EXPECT_EQ(contents(x), ramp(4, 1));
}

TEST_F(Fault, AnAbandonedWriteOfTheOnlyCopyLeavesNothing) {
  add_on(stream, x, 1);
  abandon_write();
  EXPECT_FERRY_ERROR(contents(x), kUninitialized, "'x'");
}

TEST_F(Fault, AWriteMadeWhileUnwindingIsPublished) {
  try {
    const std::shared_ptr<void> on_exit(nullptr, [&](void*) { fill_on(stream, x, 9); });
    throw std::runtime_error("planted");
  } catch (const std::runtime_error&) {
    EXPECT_EQ(contents(x), Ints(4, 9));
  }
}

TEST_F(Fault, WorkBeforeAFunctionThatThrowsStaysReadable) {
  add_on(stream, x, 1);
  stream.enqueue([] { throw std::runtime_error("planted"); });
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "planted");
  EXPECT_EQ(contents(x), ramp(4, 1));
}

TEST_F(Fault, AFailureFollowsTheDataAcrossDevices) {
  const Stream far = sim::new_device().new_stream();
  Hold hold(stream);
  stream.enqueue([] { throw std::runtime_error("planted"); });
  add_on(stream, x, 1);
  add_on(far, x, 1);
  hold.release();
  EXPECT_FERRY_ERROR(contents(x), kDevice, "planted");
  assign(x, ramp(4));
  EXPECT_EQ(contents(x), ramp(4));
}

TEST_F(Fault, AFailedSynchronizeDoesNotEndTheWork) {
  Hold hold(stream);
  add_on(stream, x, 1);
  sim::fail_nth(device, 1, Call::kRecord);
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "record");
  const Stream other = device.new_stream();
  fill_on(other, x, 5);
  hold.release();
  device.synchronize();
  EXPECT_EQ(contents(x), Ints(4, 5));
}

TEST_F(Fault, ADefaultStreamIsRenewedWhenItsFailureIsThrownDownstream) {
  const SharedTensor<int> y({4});
  const auto attempt = [&] {
    touch(x, device);
    fill_on(device, y, 3);
    return contents(y);
  };
  sim::fail_nth(device, 1, Call::kCopy, Failure::kLater);
  EXPECT_FERRY_ERROR(attempt(), kDevice, "simulated failure of copy");
  EXPECT_EQ(attempt(), Ints(4, 3));
}

TEST_F(Fault, DoomedTransfersDoNotHoldUpOrSpoilOthers) {
  add_on(device, x, 1);
  const SharedTensor<int> doomed({100});
  Hold hold(stream);
  stream.enqueue([] { throw std::runtime_error("planted"); });
  fill_on(stream, doomed, 1);
  for (int i = 0; i < 100; ++i) doomed.slice(i, i + 1).prefetch(host());
  const auto copy = x.clone();
  EXPECT_EQ(contents(x), ramp(4, 1));
  hold.release();
  EXPECT_EQ(contents(copy), ramp(4, 1));
  EXPECT_LT(sim::calls(device, Call::kCreateStream), 10);
}

TEST_F(Fault, WhatFailsLaterLeavesTheStreamsEarlierWrites) {
  const std::array<std::function<void(const Stream&)>, 3> failures{
      [&](const Stream& on) {
        sim::fail_nth(device, 1, Call::kCopy, Failure::kLater);
        touch(tensor_of(ramp(4)), on);
      },
      [&](const Stream& on) {
        sim::fail_nth(device, 1, Call::kEnqueue, Failure::kLater);
        on.enqueue([] {});
      },
      [&](const Stream& on) {
        const Stream source = host().new_stream();
        const Hold hold(source);
        source.enqueue([] { throw std::runtime_error("failure elsewhere"); });
        on.wait(source.record());
      }};
  for (int value = 0; const auto& fail : failures) {
    const Stream on = device.new_stream();
    fill_on(on, x, ++value);
    fail(on);
    EXPECT_FERRY_ERROR(on.synchronize(), kDevice, "failure");
    EXPECT_EQ(contents(x), Ints(4, value));
  }
}

TEST_F(Fault, AHiddenCopyThatFailsTakesNoOtherTensor) {
  constexpr int kTensors = 100;
  std::vector<SharedTensor<int>> all(kTensors);
  Hold hold(stream);
  for (int i = 0; i < kTensors; ++i) fill_on(stream, all[i] = SharedTensor<int>({4}), i);
  sim::fail_nth(device, 3, Call::kCopy, Failure::kLater);
  std::vector<SharedTensor<int>> clones(kTensors);
  for (int i = 0; i < kTensors; ++i) clones[i] = all[i].clone();
  hold.release();
  EXPECT_FERRY_ERROR(contents(clones[2]), kDevice, "simulated failure of copy");
  for (int i = 0; i < kTensors; ++i) EXPECT_EQ(contents(i == 2 ? all[i] : clones[i]), Ints(4, i));
}

TEST_F(Fault, AReleaseWithNoMemoryStillPublishes) {
  touch(x, stream);
  auto access = x.slice(1, 3).write_only(stream);
  stream.enqueue([data = access.data()] { std::fill_n(data, 2, 9); });
  fail_allocation(1);
  access.release();
  ASSERT_EQ(fail_allocation(0), 0) << "the release was expected to allocate";
  EXPECT_EQ(contents(x), (Ints{0, 9, 9, 3}));
}

}  // namespace
}  // namespace ferry::testing
