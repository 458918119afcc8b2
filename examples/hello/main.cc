// The README's program: one kernel on the best device, with no copy or wait written by hand.
#include <algorithm>
#include <iostream>

#include "ferry/kernels/kernels.h"

FERRY_KERNEL(scale, (InOut(float, 2, x), Value(float, a)), (i, j), { x(i, j) *= a; });

int main() {
  const ferry::Device cpu = ferry::host(), gpu = ferry::open("auto");  // The best device present.
  const ferry::SharedTensor<float> x({1024, 256});
  {
    const auto on_cpu = x.write_only(cpu);
    std::ranges::fill(on_cpu.span(), 21.0F);
  }
  ferry::parallel_for(gpu, x.shape(), scale, x, 2.0F);  // Uploads x, and does not wait.
  const auto row = x.slice(7, 8).read(cpu);             // Waits, and downloads one row.
  std::cout << row.span()[0] << " from " << gpu.name() << '\n';
}
