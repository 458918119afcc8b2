#include "benchmarks/bare_cuda.h"
#include "benchmarks/rows.h"
#include "examples/heat/plate.h"

namespace compare {

void heat_rows(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "heat/four_streams", device)) return;
  constexpr std::int64_t kSide = 16384;
  constexpr int kSteps = 20;
  heat::Plate cut(heat::make_grid(kSide, kSide), std::vector(4, device), 2, 2);
  heat::Plate whole(heat::make_grid(kSide, kSide), {device}, 1, 1);
  const auto sampler = [&](heat::Plate& plate) {
    return [&] {
      const auto steps = [&] {
        for (int i = 0; i < kSteps; ++i) plate.step();
        device.synchronize();
      };
      return time_each(1, steps) / kSteps;
    };
  };
  table.measure({"heat/four_streams", "the same step as one block", Target::at_most(1.1), 11},
                sampler(cut), sampler(whole));
}

}  // namespace compare
