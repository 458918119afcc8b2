#include <random>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/rows.h"

namespace compare {
namespace {

void sweep_row(Table& table, const ferry::Device& device) {
  if (device.is_host()) return table.skip("scale/sweep", "needs a device other than the host");
  if (!table.wants("scale/sweep")) return;
  constexpr std::int64_t kBudget = 64 << 20;
  constexpr std::int64_t kSlices = 32;
  const auto x = ones(2 * kBudget / 4);
  const auto slice = [&](std::int64_t i) {
    const std::int64_t rows = x.shape()[0] / kSlices;
    return x.slice(i % kSlices * rows, (i % kSlices + 1) * rows);
  };
  device.set_memory_budget(kBudget);
  const auto pass = [&] {
    const std::uint64_t before = device.stats().bytes_in;
    for (std::int64_t i = 0; i < kSlices; ++i) {
      slice(i + 1).prefetch(device);
      slice(i).read(device).release();
    }
    return static_cast<double>(device.stats().bytes_in - before) / (1 << 20);
  };
  table.measure({"scale/sweep", "the working set less the budget", Target::at_most(1.2), 5, "MiB"},
                pass, [] { return kBudget >> 20; });
  device.set_memory_budget(UINT64_MAX);
}

/// Every other row is current on the device.
ferry::SharedTensor<float> in_fragments(const ferry::Stream& stream, std::int64_t count) {
  ferry::SharedTensor<float> x = ones(count);
  for (std::int64_t row = 0; row < count; row += 2)
    x.slice(row, row + 1).write_only(stream).release();
  return x;
}

void fragments_row(Table& table, const ferry::Device& device) {
  if (device.is_host()) return table.skip("scale/fragments", "needs a device other than the host");
  if (!table.wants("scale/fragments")) return;
  const ferry::Stream stream = device.new_stream();
  std::minstd_rand random;
  const auto sampler = [&](std::int64_t count) {
    return [&, count, x = in_fragments(stream, count)] {
      return time_each(2000, [&] {
        const std::int64_t row = random() % (count / 2) * 2;
        x.slice(row, row + 1).read(stream).release();
      });
    };
  };
  table.measure(
      {"scale/fragments", "a random row of 10^3 fragments, not 10^6", Target::at_most(4), 21},
      sampler(1'000'000), sampler(1'000));
}

/// Over twice the budget, so that half the accesses evict.
double cost_with_tensors(const ferry::Device& device, std::size_t count) {
  const ferry::Stream stream = device.new_stream();
  std::vector<ferry::SharedTensor<float>> tensors(count);
  for (auto& tensor : tensors) tensor = ones(64);
  device.set_memory_budget(count * 256 / 2);
  const auto pass = [&] {
    for (const auto& tensor : tensors) tensor.read(stream).release();
    stream.synchronize();
  };
  pass();
  const double seconds = time_each(1, pass) / count;
  device.set_memory_budget(UINT64_MAX);
  return seconds;
}

}  // namespace

void scale_rows(Table& table, const ferry::Device& device) {
  sweep_row(table, device);
  fragments_row(table, device);
  if (device.is_host()) return table.skip("scale/tensors", "needs a device other than the host");
  table.measure(
      {"scale/tensors", "an access with 10^4 tensors under a budget, not 10^5", Target::at_most(2),
       1},
      [&] { return cost_with_tensors(device, 100'000); },
      [&] { return cost_with_tensors(device, 10'000); });
}

}  // namespace compare
