// Formulas of two extreme sizes: so small that only the cost of the call counts, and larger than
// the device's budget.
#include <cmath>
#include <stdexcept>

#include "benchmarks/budget.h"
#include "benchmarks/data.h"
#include "benchmarks/link.h"
#include "benchmarks/rows.h"
#include "ferry/ops/ops.h"

namespace compare {
namespace {

namespace ops = ferry::ops;
using Tensor = ferry::SharedTensor<float>;

void launch_row(Table& table, const ferry::Device& device) {
  constexpr char kName[] = "ops/launch";
  if (!on_cuda(table, kName, device)) return;
  const Tensor x = ones(256), y = ones(256);
  const ferry::Stream stream = device.new_stream();
  BareCuda bare(device);
  CUfunc_st* const add = bare.kernel(kAddSource, "add");
  const Address bare_x = bare.memory(x.size_bytes()), bare_y = bare.memory(y.size_bytes());
  CUstream_st* const bare_stream = bare.stream();
  table.measure({kName, "cuLaunchKernel", Target::at_most(1.25), 401},
                bare.enqueuing([&] { ops::assign(stream, y, x + y); }),
                bare.enqueuing([&] { bare.launch(add, 1, 256, bare_stream, bare_x, bare_y); }));
}

void pieces_row(Table& table, const ferry::Device& device) {
  constexpr char kName[] = "ops/formula_in_pieces";
  constexpr std::size_t kBytes = std::size_t{2} << 30, kSize = kBytes / sizeof(float);
  if (!on_cuda(table, kName, device)) return;
  if (ferry::host().hardware().memory_bytes < 8 * kBytes)
    return table.skip(kName, "needs 16 GiB on the host");
  const ScopedBudget budget(device, kBytes / 2);
  Link link(device);
  const Tensor a = random_tensor({kSize}), b = random_tensor({kSize}), c = random_tensor({kSize}),
               y({kSize});
  const Address memory = link.bare.memory(kBytes);
  const float* const pinned = link.bare.pinned_floats(kSize);
  const auto in_pieces = [&] {
    // Pieces left by the last sample would give this one a head start.
    for (const Tensor& x : {a, b, c, y}) x.drop(device);
    return time_each(1, [&] {
      ops::assign(link.stream, y, tanh(a * b + c));
      y.read(ferry::host()).release();
    });
  };
  table.measure({kName, "uploading 6 GiB from pinned memory", Target::at_most(1.15), 5}, in_pieces,
                [&] { return 3 * link.bare_up(memory, pinned, kBytes); });

  const auto [left, right, added, result] =
      ferry::acquire(ferry::host(), ferry::read(a), ferry::read(b), ferry::read(c), ferry::read(y));
  for (std::size_t i = 0; i < kSize; i += 99'991) {
    if (!(std::abs(result.data()[i] -
                   std::tanh(left.data()[i] * right.data()[i] + added.data()[i])) < 1e-6))
      throw std::runtime_error(std::string(kName) + ": element " + std::to_string(i) + " is wrong");
  }
}

}  // namespace

void formula_rows(Table& table, const ferry::Device& device) {
  launch_row(table, device);
  pieces_row(table, device);
}

}  // namespace compare
