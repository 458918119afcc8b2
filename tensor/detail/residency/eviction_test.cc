// Budgets, eviction and windows.
#include <thread>

#include "ferry/tensor/detail/housekeeping.h"
#include "ferry/tensor/detail/movement/routes.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

constexpr int kInts = 1024;
constexpr std::uint64_t kUnit = kInts * sizeof(int);

class Budget : public ::testing::Test {
 protected:
  static std::vector<SharedTensor<int>> tensors(int count) {
    std::vector<SharedTensor<int>> all(count);
    for (int i = 0; i < count; ++i) all[i] = tensor_of(ramp(kInts, i), "t" + std::to_string(i));
    return all;
  }

  /// The units uploaded by one read of each.
  std::uint64_t sweep(const std::vector<SharedTensor<int>>& all, bool prefetching = false) {
    const Meter meter(device);
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (prefetching) all[(i + 1) % all.size()].prefetch(stream);
      touch(all[i], stream);
    }
    return meter.bytes_in() / kUnit;
  }

  void TearDown() override { EXPECT_LE(device.stats().peak_bytes, budget); }
  void limit(std::uint64_t units) { device.set_memory_budget(budget = units * kUnit); }

  const Device device = sim::new_device({.max_delay = std::chrono::microseconds(20)});
  const Stream stream = device.new_stream();
  std::uint64_t budget = UINT64_MAX;
};

TEST_F(Budget, FreesTheCacheThenCleanCopiesThenTheRest) {
  limit(4);
  const auto t = tensors(5);
  touch(t[0], stream);
  add_on(stream, t[1], 1);
  fill_on(stream, SharedTensor<int>({2 * kInts}), 0);
  add_on(stream, t[2], 1);
  add_on(stream, t[3], 1);
  EXPECT_EQ(device.stats().evicted_bytes, 0);
  add_on(stream, t[4], 1);
  EXPECT_FALSE(t[0].is_current(device));
  EXPECT_EQ(device.stats().bytes_out, 0);
  add_on(stream, t[0], 1);
  EXPECT_EQ(device.stats().bytes_out, kUnit);
  EXPECT_EQ(device.stats().evicted_bytes, 2 * kUnit);
  EXPECT_EQ(device.stats().cached_bytes, 0);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(contents(t[i]), ramp(kInts, i + 1));
}

TEST_F(Budget, WhatCannotFitSaysWhoIsInTheWayAndLosesNothing) {
  limit(2);
  const auto t = tensors(3);
  add_on(stream, t[0], 1);
  const auto held = t[0].read(stream);
  EXPECT_FERRY_ERROR(acquire(stream, read_write(t[1]), read(t[2])), kOutOfMemory,
                     "no room for 4096 bytes, with 8192 held by tensors and a budget of 8192");
  EXPECT_FERRY_ERROR(SharedTensor<int>({3 * kInts}).write_only(stream), kOutOfMemory,
                     "tensor 't0'");
  EXPECT_EQ(device.stats().evicted_bytes, 0);
  EXPECT_EQ(contents(t[0]), ramp(kInts, 1));
  EXPECT_EQ(contents(t[1]), ramp(kInts, 1));
}

TEST_F(Budget, ByDefaultIsWhatTheDeviceCanGive) {
  const Device small = sim::new_device({.memory_bytes = 3 * kUnit});
  const auto t = tensors(8);
  const auto large = tensor_of(ramp(8 * kInts));
  for (int i = 0; i < 8; ++i) {
    add_on(small, t[i], 1);
    add_on(small, large.slice(i * kInts, (i + 1) * kInts), 1);
  }
  for (int i = 0; i < 8; ++i) EXPECT_EQ(contents(t[i]), ramp(kInts, i + 1));
  EXPECT_EQ(contents(large), ramp(8 * kInts, 1));
}

TEST_F(Budget, LoweringItEvictsAtOnce) {
  const auto t = tensors(4);
  for (const auto& each : t) add_on(stream, each, 1);
  device.set_memory_budget(kUnit);
  EXPECT_EQ(device.stats().allocated_bytes + device.stats().cached_bytes, kUnit);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(contents(t[i]), ramp(kInts, i + 1));
}

TEST_F(Budget, AWriteBackThatCannotStartKeepsTheCopy) {
  limit(1);
  const auto t = tensors(2);
  add_on(stream, t[0], 1);
  sim::fail_nth(device, 1, sim::Call::kCopy);
  EXPECT_FERRY_ERROR(t[1].read(stream), kDevice, "cannot evict");
  touch(t[1], stream);
  EXPECT_EQ(contents(t[0]), ramp(kInts, 1));
}

TEST_F(Budget, AFailureIsNotSwallowedByTheSearchForRoom) {
  limit(2);
  const auto t = tensors(3);
  add_on(stream, t[0], 1);
  {
    const auto access = t[1].read_write(device);
    device.default_stream().enqueue([] { throw std::runtime_error("planted"); });
  }
  touch(t[2], stream);
  EXPECT_FERRY_ERROR(device.synchronize(), kDevice, "planted");
}

TEST_F(Budget, AFailedWriteGivesUpItsMemoryButNotItsFailure) {
  limit(1);
  const auto t = tensors(2);
  add_on(device, t[0], 1);
  device.synchronize();
  {
    const auto access = t[0].slice(0, 8).read_write(stream);
    stream.enqueue([] { throw std::runtime_error("planted"); });
  }
  touch(t[1], device);
  EXPECT_EQ(contents(t[0].slice(8, kInts)), ramp(kInts - 8, 9));
  EXPECT_FERRY_ERROR(contents(t[0]), kDevice, "planted");
}

TEST_F(Budget, ALargerCachedBlockDoesNotCrowdOutAnOperand) {
  limit(8);
  fill_on(stream, SharedTensor<int>({4 * kInts + 64}), 0);
  EXPECT_NO_THROW(static_cast<void>(acquire(stream, write_only(SharedTensor<int>({4 * kInts})),
                                            write_only(SharedTensor<int>({4 * kInts})))));
}

TEST_F(Budget, AWriteBackNeverLandsOnAnOpenGuard) {
  limit(1);
  const auto t = tensors(2);
  add_on(stream, t[0], 1);
  {
    const auto writing = t[0].write_only(host());
    std::ranges::fill(writing.span(), 7);
    EXPECT_FERRY_ERROR(t[1].read(stream), kOutOfMemory, "'t0'");
  }
  touch(t[1], stream);
  EXPECT_EQ(contents(t[0]), Ints(kInts, 7));
}

TEST_F(Budget, ASweepKeepsWhatFits) {
  limit(20);
  const auto t = tensors(40);
  sweep(t);
  for (int pass = 0; pass < 4; ++pass) EXPECT_LE(sweep(t), 21);
  sweep(t, true);
  for (int pass = 0; pass < 4; ++pass) EXPECT_LE(sweep(t, true), 23);
}

TEST_F(Budget, FollowsAWorkingSetThatMoves) {
  limit(100);
  const auto old = tensors(100);
  for (std::size_t i = 0; i < old.size(); ++i)
    i % 2 == 0 ? touch(old[i], stream) : add_on(stream, old[i], 1);
  const auto fresh = tensors(90);
  for (int pass = 0; pass < 3; ++pass) sweep(fresh);
  EXPECT_EQ(sweep(fresh), 0);
}

TEST_F(Budget, AHotTensorSurvivesASweep) {
  limit(10);
  const auto t = tensors(30);
  const auto hot = tensors(1);
  sweep(t);
  std::uint64_t reloads = 0;
  for (int i = 0; i < 90; ++i) {
    touch(t[i % 30], stream);
    reloads += sweep(hot);
  }
  EXPECT_LE(reloads, 3);
}

TEST_F(Budget, ThreadsShareItWithoutFalseFailures) {
  limit(4);
  const auto t = tensors(9);
  {
    std::vector<std::jthread> threads(3);
    for (int n = 0; n < 3; ++n) {
      threads[n] = std::jthread([&, n, own = device.new_stream()] {
        for (int i = 0; i < 90; ++i) add_on(own, t[(i + 2 * n) % 9], 1);
      });
    }
  }
  for (int i = 0; i < 9; ++i) EXPECT_EQ(contents(t[i]), ramp(kInts, i + 30));
}

class Windows : public Budget {};

TEST_F(Windows, ASweepOfSlicesKeepsWhatFits) {
  limit(20);
  const auto x = tensor_of(ramp(40 * kInts));
  std::vector<SharedTensor<int>> slices(40);
  for (int i = 0; i < 40; ++i) slices[i] = x.slice(i * kInts, (i + 1) * kInts);
  EXPECT_EQ(sweep(slices), 40);
  EXPECT_TRUE(x.slice(5, 3 * kInts).is_current(device));
  for (int pass = 0; pass < 3; ++pass) EXPECT_LE(sweep(slices), 21);
  EXPECT_FERRY_ERROR(x.read(stream), kOutOfMemory, "163840 bytes");
  x.drop(device);
  EXPECT_EQ(device.stats().allocated_bytes, 0);
}

TEST_F(Windows, OverlappingOnesStayCoherent) {
  for (const int units : {2, 5}) {
    limit(units);
    const auto x = tensor_of(Ints(10 * kInts));
    for (int i = 0; i < 9; ++i) add_on(stream, x.slice(i * kInts, (i + 2) * kInts), 1);
    Ints expected(10 * kInts, 2);
    std::fill_n(expected.begin(), kInts, 1);
    std::fill_n(expected.rbegin(), kInts, 1);
    EXPECT_EQ(contents(x.clone()), expected);
    EXPECT_EQ(contents(x), expected);
  }
}

TEST_F(Windows, OverlappingOperandsShareOne) {
  limit(8);
  const auto x = tensor_of(ramp(20 * kInts));
  const auto first = x.slice(0, 2 * kInts);
  const auto second = x.slice(kInts, 3 * kInts);
  touch(first, stream);
  touch(second, stream);
  const auto [a, b] = acquire(stream, read(first), read_write(second));
  EXPECT_EQ(b.data() - a.data(), kInts);
}

TEST_F(Windows, SlicesFitWhereTheirWholeTensorsWouldNot) {
  limit(4);
  const auto x = tensor_of(ramp(4 * kInts));
  const auto y = tensor_of(ramp(4 * kInts));
  add_on(stream, x, 1);
  {
    const auto both = acquire(stream, read(x.slice(0, kInts)), read_write(y.slice(0, 3 * kInts)));
  }
  EXPECT_EQ(contents(x), ramp(4 * kInts, 1));
}

TEST(Eviction, KeepsTheBytesThatItIsSavingFromAGraphThatWouldDiscardThem) {
  const auto x = tensor_of(ramp(kInts));
  const detail::Elements all(x);
  {
    const detail::ScopedClaim evicting(all.storage, all.bytes, detail::Intent::kDrop,
                                       detail::host_state());
    detail::discard_unless_moving(all.storage, all.bytes);
  }
  EXPECT_EQ(contents(x), ramp(kInts));
  detail::discard_unless_moving(all.storage, all.bytes);
  EXPECT_FERRY_ERROR(contents(x), kUninitialized, "discarded");
}

}  // namespace
}  // namespace ferry::testing
