// A request waits for the room that other threads' guards hold, unless it will never come.
#include <atomic>
#include <latch>
#include <thread>

#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using namespace std::chrono_literals;

constexpr int kUnit = 16 << 10;  // Elements.

class Room : public ::testing::Test {
 protected:
  void SetUp() override { device.set_memory_budget(4 * sizeof(int) * kUnit); }
  void TearDown() override { host().set_memory_budget(UINT64_MAX); }

  static SharedTensor<int> units(std::size_t count) { return tensor_of(Ints(count * kUnit, 1)); }

  /// Runs `work` on that many threads at once, and returns how many were refused memory.
  static int refusals(int threads, const std::function<void()>& work) {
    std::atomic<int> refused = 0;
    std::vector<std::jthread> all(threads);
    for (std::jthread& thread : all) {
      thread = std::jthread([&] {
        try {
          work();
        } catch (const Error& error) {
          EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory) << error.what();
          ++refused;
        }
      });
    }
    all.clear();
    return refused;
  }

  /// Has another thread hold a guard for a moment from now.
  [[nodiscard]] static std::jthread hold_briefly(Access<const int> guard) {
    guard.detach();
    return std::jthread([guard = std::move(guard)]() mutable {
      std::this_thread::sleep_for(30ms);
      guard.release();
    });
  }

  const Device device = sim::new_device({.max_delay = {}});
};

TEST_F(Room, MoreThreadsThanFitAllGetThrough) {
  const auto work = [&] {
    const auto x = units(1);
    const auto y = units(1);
    for (int round = 0; round < 30; ++round) {
      const auto both = acquire(device, read(x), read_write(y));
      std::this_thread::sleep_for(500us);
    }
  };
  EXPECT_EQ(refusals(8, work), 0);
}

TEST_F(Room, RequestsThatEachGetPartOfWhatTheyNeedAreNotTakenForStuck) {
  const auto weights = units(1);
  const auto work = [&] {
    const Stream stream = device.new_stream();
    const auto in = units(1);
    for (int round = 0; round < 10; ++round) {
      const SharedTensor<int> out({kUnit});
      const auto all = acquire(stream, read(weights), read(in), write_only(out));
      delay(stream, 0ms);
    }
  };
  EXPECT_EQ(refusals(64, work), 0);
}

TEST_F(Room, ResidentsInConstantUseDoNotKeepALargeRequestOut) {
  std::latch started(3);
  std::vector<std::jthread> crowd(3);
  for (std::jthread& thread : crowd) {
    thread = std::jthread([&](const std::stop_token& stop) {
      const auto x = units(1);
      touch(x, device);
      for (started.count_down(); !stop.stop_requested();) {
        const auto in = x.read(device);
        std::this_thread::sleep_for(1ms);
      }
    });
  }
  started.wait();
  const auto large = units(4);
  for (int round = 0; round < 10; ++round) {
    add_on(device, large, 1);
    large.drop(device);
  }
  EXPECT_EQ(contents(large).back(), 11);
}

TEST_F(Room, EveryCallThatAllocatesWaits) {
  const auto filler = units(4);
  const auto x = units(1);
  const auto y = units(1);
  const std::array<std::function<void()>, 3> calls{
      [&] { touch(x, device); }, [&] { x.prefetch(device); }, [&] { x.copy_from(device, y); }};
  for (const auto& call : calls) {
    const std::jthread holder = hold_briefly(filler.read(device));
    call();
    EXPECT_TRUE(x.is_current(device));
  }
}

TEST_F(Room, AWriteBackWaitsForRoomOnTheHost) {
  const SharedTensor<int> x({kUnit});
  fill_on(device, x, 3);
  host().set_memory_budget(host().stats().allocated_bytes + sizeof(int) * kUnit);
  const std::jthread holder = hold_briefly(units(1).read(host()));
  x.drop(device);
  EXPECT_EQ(contents(x).back(), 3);
}

TEST_F(Room, ALongGuardIsWaitedForOnlyOnce) {
  auto guard = units(4).read(device);
  const auto x = units(1);
  // At 750 ms each, these would outlast the test's time limit.
  for (int i = 0; i < 1000; ++i) EXPECT_EQ(refusals(1, [&] { touch(x, device); }), 1);
  guard.release();
  touch(x, device);
}

TEST_F(Room, ThreadsThatEachNeedTheOthersRoomDoNotAllWaitForEver) {
  std::latch all_hold(4);
  const int refused = refusals(4, [&] {
    const auto first = units(1).read(device);
    all_hold.arrive_and_wait();
    touch(units(1), device);
  });
  EXPECT_GE(refused, 1);
  EXPECT_EQ(device.stats().allocated_bytes, 0);
}

TEST_F(Room, AHolderGoesOnWhileAnotherThreadWaitsForItsRoom) {
  auto first = units(2).read(device);
  const auto large = units(4);
  std::future<void> waiter = std::async(std::launch::async, [&] { touch(large, device); });
  const auto x = units(1);
  for (int i = 0; i < 20; ++i) {
    std::this_thread::sleep_for(1ms);
    add_on(device, x, 1);
  }
  first.release();
  waiter.get();
  EXPECT_EQ(contents(x).back(), 21);
}

// Each detour needs the host's room, which the other's half-finished one holds.
TEST_F(Room, TwoDetoursUnderAHostBudgetDoNotStandStill) {
  const Device other = sim::new_device({.max_delay = {}});
  host().set_memory_budget(host().stats().allocated_bytes + sizeof(int) * kUnit + 4096);
  std::atomic<int> finished = 0;
  refusals(2, [&] {
    for (int round = 0; round < 300; ++round) {
      finished += 1 - refusals(1, [&] {
                    const SharedTensor<int> x({16, kUnit / 16});
                    fill_on(device, x, 1);
                    touch(x.slice(0, 1), host());
                    fill_on(device, x, 2);
                    touch(x, other);
                  });
    }
  });
  EXPECT_GT(finished, 300);
}

}  // namespace
}  // namespace ferry::testing
