// A user's program with graphs, as release 0.2 describes them. Its arguments are devices.
#include <atomic>
#include <cstdint>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "checks.h"
#include "ferry/ferry.h"
#include "ferry/kernels/kernels.h"
#include "ferry/ops/ops.h"

namespace {

namespace ops = ferry::ops;
using ferry::ErrorCode;
using ferry::Graph;
using Tensor = ferry::SharedTensor<float>;
using Floats = std::vector<float>;

FERRY_KERNEL(add, (In(float, 1, x), InOut(float, 1, sum), Value(float, times)), (i),
             { sum(i) += times * x(i); });

void launch_on_present_contents(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  const Tensor x = tensor({2}, {1, 2}), sum = tensor({2}, {0, 0}), rate = tensor({}, {1});
  const Tensor history = tensor({2, 2}, {0, 0, 0, 0});
  float times = 10;
  const Graph step = Graph::capture(s, [&] {
    const Tensor temporary(x.shape());
    ops::assign(s, temporary, x * rate);
    ferry::parallel_for(s, 2, add, temporary, sum, times);
    history.block({{0, 2}, {1, 2}}).copy_from(s, sum.reshaped({2, 1}));
  });
  expect(values(sum) == Floats{0, 0});
  step.launch(s);
  expect(values(history) == Floats{0, 10, 0, 20});

  // A launch sees writes made anywhere, but keeps the numbers that were captured.
  times = 0;
  ops::assign(ferry::host(), rate, 2);
  ops::assign(ferry::sim::new_device(), x, x + 1);
  if (!device.is_host()) sum.drop(device);
  step.launch(device.new_stream());
  expect(values(sum) == Floats{50, 80});

  const Graph twice = Graph::capture(device, [&] {
    step.launch(device);
    step.launch(device);
  });
  const std::vector<Graph> copies{twice};
  copies[0].launch(device);
  expect(values(history) == Floats{0, 130, 0, 200});
  expect_error(ErrorCode::kInvalidArgument, [&] { step.launch(ferry::sim::new_device()); });
}

void capture_a_function(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  const auto calls = std::make_shared<std::atomic<int>>(0);
  const Graph count = Graph::capture(s, [&] { s.enqueue([calls] { ++*calls; }); });
  count.launch(s);
  count.launch(s);
  s.synchronize();
  expect(*calls == 2);
}

void fail_to_capture(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  const Tensor x = tensor({1}, {1});
  const auto capture_and_then = [&](const auto& last) {
    return Graph::capture(s, [&] {
      ops::assign(s, x, x + 1);
      last();
    });
  };
  expect_error(ErrorCode::kInvalidArgument, [&] { capture_and_then([&] { values(x); }); });
  expect_error(ErrorCode::kInvalidArgument, [&] { capture_and_then([&] { s.synchronize(); }); });
  try {
    capture_and_then([] { throw std::logic_error("the user's own"); });
    expect(false);
  } catch (const std::logic_error&) {
    ops::assign(s, x, x * 5);
  }
  expect(values(x) == Floats{5});

  const Tensor unwritten({1});
  const Graph copy = Graph::capture(s, [&] { x.copy_from(s, unwritten); });
  expect_error(ErrorCode::kUninitialized, [&] { copy.launch(s); });
}

void exceed_the_budget() {
  constexpr std::int64_t kSize = 1 << 14;
  constexpr std::uint64_t kBudget = 4 * kSize * sizeof(float);
  const ferry::Device device = ferry::sim::new_device();
  device.set_memory_budget(kBudget);
  const Tensor sum = tensor({kSize}, Floats(kSize, 0));
  // The graph keeps the eight terms alive.
  const Graph add_all = [&] {
    std::vector<Tensor> terms(8);
    for (Tensor& term : terms) term = tensor({kSize}, Floats(kSize, 1));
    return Graph::capture(device, [&] {
      for (const Tensor& term : terms) ferry::parallel_for(device, kSize, add, term, sum, 1);
    });
  }();
  for (int i = 0; i < 3; ++i) add_all.launch(device);
  expect(values(sum) == Floats(kSize, 24) && device.stats().peak_bytes <= kBudget);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  exceed_the_budget();
  for (int i = 1; i < argc; ++i) {
    const ferry::Device device = ferry::open(argv[i]);
    launch_on_present_contents(device);
    capture_a_function(device);
    fail_to_capture(device);
  }
  std::cout << failures << " failures\n";
  return failures == 0 ? 0 : 1;
}
