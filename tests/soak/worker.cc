#include "tests/soak/worker.h"

#include <algorithm>
#include <iostream>
#include <stdexcept>
#include <thread>

#include "ferry/kernels/kernels.h"
#include "ferry/ops/ops.h"

namespace ferry::soak {
namespace {

using namespace std::chrono_literals;

FERRY_KERNEL(fill, (Out(float, 1, x), Value(float, value)), (i), { x(i) = value; });

void expect_all(const Floats& tensor, std::optional<float> value) {
  const auto in = tensor.read(host());
  const float expected = value.value_or(*in.data());
  const auto wrong = std::ranges::find_if(in.span(), [&](float one) { return one != expected; });
  if (wrong == in.span().end()) return;
  throw std::logic_error("found " + std::to_string(*wrong) + ", not " + std::to_string(expected));
}

}  // namespace

Worker::Worker(Shared& shared, unsigned seed)
    : shared_(shared), random_(seed), own_(kTensorsOfAWorker), streams_(shared.devices.size()) {}

void Worker::step() {
  const std::size_t kind = below(8);
  Own& own = own_[below(own_.size())];
  try {
    kind < 4   ? use_own(own)
    : kind < 7 ? use_shared(shared_.tensors[below(shared_.tensors.size())])
               : use_temporaries();
  } catch (const Error& error) {
    const std::string_view text = error.what();
    // A write that fails part of the way leaves nothing, and another thread may read next.
    const bool is_aftermath =
        error.code() == ErrorCode::kUninitialized && text.find("'shared'") != std::string::npos;
    if (is_aftermath || text.find("simulated failure") != std::string::npos) {
      ++shared_.faults;
      std::ranges::fill(streams_, std::nullopt);
    } else if (error.code() == ErrorCode::kOutOfMemory) {
      const bool on_host = text.find(host().name() + " has no room") != std::string::npos;
      if (!on_host && shared_.device_refusals < 5) std::cerr << text << '\n';
      ++(on_host ? shared_.host_refusals : shared_.device_refusals);
    } else {
      throw;
    }
  }
  ++shared_.steps;
}

Stream Worker::stream() {
  const std::size_t which = below(streams_.size());
  if (below(4) == 0) return shared_.devices[which];
  if (!streams_[which] || below(100) == 0) streams_[which] = shared_.devices[which].new_stream();
  return *streams_[which];
}

// A call that throws may have written, but a read that throws must leave the value as it was.
void Worker::use_own(Own& own) {
  const Floats& x = own.tensor;
  const Stream on = stream();
  switch (own.value ? below(7) : 0) {
    case 0: {
      const auto value = static_cast<float>(below(1000));
      own.value.reset();
      ops::assign(on, x, value);
      own.value = value;
      return;
    }
    case 1: {
      const float value = *std::exchange(own.value, std::nullopt);
      for (const std::int64_t first : {std::int64_t{0}, kElements / 2}) {
        const Floats half = x.slice(first, first + kElements / 2);
        ops::assign(on, half, ops::Expr(half) + 1);
      }
      own.value = value + 1;
      return;
    }
    case 2:
      return x.prefetch(on);
    case 3:
      return expect_all(x.clone(), own.value);
    case 4:
      return when_done(on).get();
    case 5:
      return on.device().is_host() ? void() : x.drop(on.device());
    default:
      return expect_all(x, own.value);
  }
}

void Worker::use_shared(const Floats& tensor) {
  const Stream on = stream();
  switch (below(6)) {
    case 0:
      // One access. A formula that finds no room goes on in pieces, and others may read between.
      return parallel_for(on, tensor.shape(), fill, tensor, static_cast<float>(below(1000)));
    case 1:
      return tensor.copy_from(on, shared_.tensors[below(shared_.tensors.size())]);
    case 2:
      return expect_all(tensor, std::nullopt);
    case 3: {
      const auto guard = std::make_shared<Access<const float>>(tensor.read(on));
      guard->detach();
      return host().new_stream().enqueue([guard] { std::this_thread::sleep_for(200us); });
    }
    default:
      const auto both =
          acquire(on, read(tensor), read(shared_.tensors[below(shared_.tensors.size())]));
      std::this_thread::sleep_for(1ms);
  }
}

void Worker::use_temporaries() {
  if (below(4) == 0) {
    std::vector<float> memory(kElements, 1);
    const Floats a = borrow(std::span(memory));
    const Floats b = borrow(std::span(memory));
    for (const Floats& x : {a, b}) ops::scal(stream(), 2, x);
    return expect_all(a, 4);
  }
  const Floats x({1 + below(2 * kElements)});
  const Floats y(x.shape());
  ops::assign(stream(), x, 2.0);
  ops::assign(stream(), y, ops::Expr(x) * x);
  if (below(2) == 0) expect_all(y, 4);
}

}  // namespace ferry::soak
