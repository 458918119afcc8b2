// The soak under pressure: many threads, tight budgets and faults.
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <thread>

#include "ferry/ops/ops.h"
#include "tests/soak/worker.h"
#include "tests/support/process.h"
#include "tools/cli/flags.h"

namespace ferry::soak {
namespace {

using namespace std::chrono_literals;

constexpr char kUsage[] =
    R"(usage: soak [--seconds 3] [--threads 16] [--seed 1] [--devices sim:0,sim:1]

Threads use their own and shared tensors under budgets on the host and on each device, while calls
of the simulated devices are made to fail. A wrong value, another error or a hang fails the run. A
run of a minute or more also fails if a step takes over a second, a device has no room for one, or
memory or threads grow.
)";

constexpr int kSharedTensors = 6;
constexpr int kSamples = 10;
constexpr std::uint64_t kTensorBytes = kElements * sizeof(float);

struct Sample {
  std::int64_t heap = 0;
  std::int64_t threads = 0;
  Clock::duration longest_step = {};
};

class Soak {
 public:
  explicit Soak(const cli::Flags& flags) : threads_(flags.positive("threads", 16)) {
    shared_.devices = {host()};
    std::istringstream names(flags.text("devices", "sim:0,sim:1"));
    for (std::string name; std::getline(names, name, ',');) shared_.devices.push_back(open(name));
    for (int i = 0; i < kSharedTensors; ++i)
      ops::assign(host(), shared_.tensors.emplace_back(Shape{kElements}, "shared"), 0.0);
    // The devices' first kernels are compiled here, so that no step is timed with that.
    for (Worker first(shared_, 0); shared_.steps < 500;) first.step();
    // The host's budget holds all the long-lived tensors, and little more. A device's budget holds
    // only a few tensors.
    const std::uint64_t lasting = kSharedTensors + kTensorsOfAWorker * threads_.size();
    for (const Device& device : shared_.devices)
      device.set_memory_budget(kTensorBytes * (device.is_host() ? lasting + 4 : 6));
    for (std::int64_t seed = flags.positive("seed", 1) << 10; Thread & thread : threads_)
      thread.thread = std::jthread(
          [this, &thread, own = seed++](const std::stop_token& stop) { work(thread, own, stop); });
  }

  /// Plants faults for `time`, and returns the highest value seen of each measure.
  Sample watch(Clock::duration time) {
    Sample most;
    for (const Clock::time_point end = Clock::now() + time; Clock::now() < end;) {
      std::this_thread::sleep_for(20ms);
      plant_fault();
      most.heap = std::max(most.heap, testing::heap_bytes());
      most.threads = std::max(most.threads, testing::thread_total());
      for (Thread& thread : threads_) {
        most.longest_step = std::max(most.longest_step, thread.longest.exchange({}));
        if (Clock::now() - thread.began.load() > 2min) fail("a thread hangs");
      }
    }
    return most;
  }

  const Shared& shared() const { return shared_; }

 private:
  struct Thread {
    std::atomic<Clock::time_point> began = Clock::now();
    std::atomic<Clock::duration> longest = {};
    std::jthread thread;
  };

  [[noreturn]] static void fail(const std::string& why) {
    std::cerr << "soak: " << why << '\n';
    std::_Exit(1);
  }

  void work(Thread& self, std::int64_t seed, const std::stop_token& stop) {
    try {
      for (Worker worker(shared_, seed); !stop.stop_requested();) {
        self.began = Clock::now();
        worker.step();
        self.longest = std::max(self.longest.load(), Clock::now() - self.began.load());
      }
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }

  void plant_fault() {
    const Device& device = shared_.devices[random_() % shared_.devices.size()];
    if (device.hardware().type != HardwareType::kSimulated) return;
    sim::fail_nth(device, 1 + random_() % 20, sim::Call::kAny,
                  random_() % 2 == 0 ? sim::Failure::kAtOnce : sim::Failure::kLater);
  }

  std::mt19937 random_;
  Shared shared_;
  std::vector<Thread> threads_;
};

int run(const cli::Flags& flags) {
  const std::chrono::seconds time(flags.positive("seconds", 3));
  Soak soak(flags);
  Sample early;
  bool holds = true;
  for (int i = 1; i <= kSamples; ++i) {
    const Sample sample = soak.watch(Clock::duration(time) / kSamples);
    std::cout << soak.shared().steps << " steps, " << soak.shared().faults << " planted errors, "
              << soak.shared().host_refusals << " refused by the host and "
              << soak.shared().device_refusals << " by a device; at most " << (sample.heap >> 10)
              << " KiB of heap, " << sample.threads << " threads, " << sample.longest_step / 1ms
              << " ms a step" << std::endl;  // NOLINT(performance-avoid-endl): it shows progress
    if (i <= kSamples / 3)
      early = {std::max(early.heap, sample.heap), std::max(early.threads, sample.threads)};
    holds &= sample.longest_step <= 1s && sample.heap <= early.heap * 5 / 4 &&
             sample.threads <= early.threads + 16;
  }
  if ((holds && soak.shared().device_refusals == 0) || time < 1min) return 0;
  std::cerr << "soak: a step took over a second, a device refused one, or memory or threads grew\n";
  return 1;
}

}  // namespace
}  // namespace ferry::soak

int main(int argc, char** argv) {
  return cli::run(argc, argv, {ferry::soak::kUsage, {"seconds", "threads", "seed", "devices"}},
                  ferry::soak::run);
}
