// `co_await` and futures.
#include <atomic>
#include <thread>

#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

struct Task {
  struct promise_type {
    Task get_return_object() { return {promise.get_future()}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() { promise.set_value(); }
    void unhandled_exception() { promise.set_exception(std::current_exception()); }

    std::promise<void> promise;
  };

  std::future<void> done;
};

template <class Awaited>
Task after(Awaited awaited, std::function<void()> action) {
  co_await awaited;
  action();
}

class Awaiting : public OnDevice {};
FERRY_FOR_EACH_DEVICE(Awaiting);

TEST_P(Awaiting, ResumesAfterTheWorkWhereItMayBlock) {
  std::atomic<bool> ran = false;
  delay(stream);
  stream.enqueue([&] { ran = true; });
  std::future<void> future = when_done(stream);
  Task task = after(stream, [&] {
    EXPECT_TRUE(ran);
    const auto x = tensor_of(ramp(9));
    touch(x, stream);
    stream.synchronize();
  });
  future.get();
  EXPECT_TRUE(ran);
  task.done.get();
  after(stream.record(), [] {}).done.get();
}

TEST_P(Awaiting, ReportsTheFailure) {
  delay(stream);
  stream.enqueue([] { throw std::runtime_error("broken"); });
  const Event event = stream.record();
  std::future<void> future = when_done(event);
  Task task = after(event, [] { ADD_FAILURE(); });
  EXPECT_FERRY_ERROR(future.get(), kDevice, "broken");
  EXPECT_FERRY_ERROR(task.done.get(), kDevice, "broken");
  EXPECT_FERRY_ERROR(after(event, [] {}).done.get(), kDevice, "broken");
}

TEST_P(Awaiting, OneWaiterDoesNotHoldUpAnother) {
  if (!can_be_held(stream)) GTEST_SKIP() << "not offered: host functions or gates";
  Hold first(stream);
  const Event early = stream.record();
  Hold second(stream);
  std::shared_future<void> late = when_done(stream);
  Task blocked = after(early, [&] { late.get(); });
  Task releasing = after(early, [&] { second.release(); });
  EXPECT_EQ(late.wait_for(std::chrono::milliseconds(5)), std::future_status::timeout);
  first.release();
  blocked.done.get();
  releasing.done.get();
}

}  // namespace
}  // namespace ferry::conformance
