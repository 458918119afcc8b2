// Each test exits from a process of its own, with work in flight.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "backends/opencl/test_device.h"
#include "tests/support/files.h"

namespace ferry::testing {
namespace {

using ::testing::ExitedWithCode;

class OpenClExit : public OnOpenCl {
 protected:
  /// A driver that compiles late does so for each size of block.
  Event launch_some(const Stream& on) const {
    const auto x = tensor_of(ramp(8));
    const Kernel add = add_kernel(device).value();
    for (const int block : {1, 2, 4}) launch(on, add, {8 / block, block}, read_write(x), 1);
    return on.record();
  }

  /// A crash would take luck. This handler stands for the destructor that LLVM registered last, and
  /// fails the process if it runs before the work has ended.
  void exit_after(const Event& work) const {
    static const Event& last = *new Event(work);
    if (device.hardware().type == HardwareType::kCpu) {
      std::atexit([] {
        if (!last.query()) _exit(3);
      });
    }
    std::exit(0);
  }

  void hold_for_ever() const {
    stream.enqueue([] {
      for (;;) pause();
    });
  }

  const ScopedVariable pocl_cache{"POCL_KERNEL_CACHE", "0"};
  const ScopedVariable mesa_cache{"MESA_SHADER_CACHE_DISABLE", "true"};
};

TEST_F(OpenClExit, WaitsForKernels) {
  EXPECT_EXIT(exit_after(launch_some(stream)), ExitedWithCode(0), "");
}

TEST_F(OpenClExit, WaitsForAStreamThatWentWithItsThread) {
  const auto elsewhere = [&] { return launch_some(device.new_stream()); };
  EXPECT_EXIT(exit_after(std::async(std::launch::async, elsewhere).get()), ExitedWithCode(0), "");
}

TEST_F(OpenClExit, WaitsWhenAnotherThreadExits) {
  const auto elsewhere = [&] { exit_after(launch_some(stream)); };
  EXPECT_EXIT(std::thread(elsewhere).join(), ExitedWithCode(0), "");
}

TEST_F(OpenClExit, WaitsWhenAThreadThatNeverLaunchedExits) {
  static auto& last = *new std::shared_ptr<IEvent>;
  const auto run = [&] {
    launch_some(stream).synchronize();
    std::atexit([] { _exit(last->query() ? 0 : 3); });
    // Far enough behind that the work cannot have ended by chance.
    delay(stream, std::chrono::milliseconds(100));
    launch_some(stream);
    last = backend_of(stream).record();
    std::thread([] { std::exit(0); }).join();
  };
  if (device.hardware().type != HardwareType::kCpu) GTEST_SKIP() << "needs a driver for the CPU";
  EXPECT_EXIT(run(), ExitedWithCode(0), "");
}

TEST_F(OpenClExit, GivesUpOnWorkThatIsHeld) {
  const auto run = [&] {
    hold_for_ever();
    launch_some(stream);
    alarm(4);
    std::exit(0);
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "");
}

TEST_F(OpenClExit, DoesNotWaitInAForkedChild) {
  const auto run = [&] {
    hold_for_ever();
    launch_some(stream);
    if (fork() == 0) {
      alarm(4);
      stream = host();
      std::exit(0);
    }
    int status = -1;
    wait(&status);
    _exit(status == 0 ? 0 : 1);
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ferry::testing
