// Fails each backend call, and each allocation on the host, of several scenarios in turn.
#include "tests/support/count_allocations.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

constexpr int kCount = 6000;
using Tensor = SharedTensor<int>;

struct Scene {
  explicit Scene(bool pins) : device(sim::new_device({.max_delay = {}, .pins = pins})) {
    assign(precious, ramp(kCount, -1));
    add_on(device, precious, 1);
    device.synchronize();
  }

  const Device device;
  const Device other = sim::new_device({.max_delay = {}});
  const Tensor input = tensor_of(ramp(kCount), "input");
  const Tensor precious{{kCount}, "precious"};  // Current on the device alone.
  const Tensor output{{kCount}, "output"};
};

void add_up(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& sum) {
  const auto [x, y, out] = acquire(stream, read(a), read(b), write_only(sum));
  stream.enqueue([x = x.data(), y = y.data(), out = out.data(), n = out.size()] {
    std::transform(x, x + n, y, out, std::plus());
  });
}

/// Each leaves input + precious in the output, and can be run again.
using Scenario = void (*)(const Scene&);

void round_trip(const Scene& s) { add_up(s.device.new_stream(), s.input, s.precious, s.output); }

void across_streams_and_devices(const Scene& s) {
  const Tensor zero({kCount});
  const Tensor half({kCount});
  fill_on(host().new_stream(), zero, 0);
  add_up(s.device.new_stream(), zero, s.input, half);
  add_up(s.other.new_stream(), half, s.precious, s.output);
  touch(s.output, s.device.new_stream());
}

void in_windows(const Scene& s) {
  const Stream stream = s.device.new_stream();
  s.device.set_memory_budget(sizeof(int) * kCount + 4096);
  for (int at = 0; at < kCount; at += kCount / 3) {
    const auto part = [&](const Tensor& whole) { return whole.slice(at, at + kCount / 3); };
    add_up(stream, part(s.input), part(s.precious), part(s.output));
  }
}

void with_housekeeping(const Scene& s) {
  s.input.prefetch(s.device.new_stream());
  add_up(s.device.new_stream(), s.input.clone(), s.precious.clone(), s.output);
  s.precious.drop(s.device);
  s.output.drop(s.device);
}

class FaultSweep : public ::testing::TestWithParam<std::tuple<Scenario, bool>> {
 protected:
  /// `arm(device, n)` plants the fault, and `disarm(device)` says whether it struck.
  template <class Arm, class Disarm>
  void sweep(Arm arm, Disarm disarm) {
    const auto [scenario, pins] = GetParam();
    const Ints expected = [] {
      Ints sums = ramp(kCount);
      for (int& sum : sums) sum *= 2;
      return sums;
    }();
    std::uint64_t n = 1;
    for (bool struck = true; struck && !HasFailure(); ++n) {
      SCOPED_TRACE(n);
      host().release_cached_memory();
      std::optional<Scene> scene(std::in_place, pins);
      const Device device = scene->device;
      bool right = true;
      std::exception_ptr failure;
      arm(device, n);
      try {
        scenario(*scene);
        const auto result = scene->output.read(host());
        right = std::ranges::equal(result.span(), expected);
      } catch (...) {
        failure = std::current_exception();
      }
      struck = disarm(device);
      EXPECT_TRUE(right);
      expect_planted(failure);

      for (const Device& each : {device, scene->other, host()}) settle(each);
      EXPECT_TRUE(contents(scene->input) == ramp(kCount));
      scenario(*scene);
      EXPECT_TRUE(contents(scene->output) == expected);
      for (const Tensor* tensor : {&scene->input, &scene->precious, &scene->output})
        tensor->discard();  // None is locked.
      scene.reset();
      EXPECT_EQ(device.stats().allocated_bytes, 0);
    }
    EXPECT_GT(n, 5);
  }

 private:
  static void expect_planted(const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      const std::string text = error.what();
      const auto says = [&](const char* cause) { return text.find(cause) != std::string::npos; };
      EXPECT_TRUE(says("simulated failure") || says("bad_alloc") || says("out of memory")) << text;
    }
  }

  /// Hears of the failures that nobody has asked about.
  static void settle(const Device& device) {
    for (int streams = 0; streams < 20; ++streams) {
      try {
        return device.synchronize();
      } catch (const Error&) {
        expect_planted(std::current_exception());
      }
    }
    ADD_FAILURE() << device.name() << " does not recover";
  }
};
INSTANTIATE_TEST_SUITE_P(, FaultSweep,
                         ::testing::Combine(::testing::Values(round_trip,
                                                              across_streams_and_devices,
                                                              in_windows, with_housekeeping),
                                            ::testing::Bool()));

TEST_P(FaultSweep, EveryBackendCall) {
  for (const sim::Failure failure : {sim::Failure::kAtOnce, sim::Failure::kLater}) {
    std::uint64_t due = 0;
    sweep(
        [&](const Device& device, std::uint64_t n) {
          due = sim::calls(device) + n;
          sim::fail_nth(device, n, sim::Call::kAny, failure);
        },
        [&](const Device& device) {
          sim::fail_nth(device, 0);
          return sim::calls(device) >= due;
        });
  }
}

TEST_P(FaultSweep, EveryHostAllocation) {
  sweep([](const Device&, std::uint64_t n) { fail_allocation(n); },
        [](const Device&) { return fail_allocation(0) == 0; });
}

}  // namespace
}  // namespace ferry::testing
