// A program outside the repository that runs portable kernels on the device that it is given.
#include <iostream>

#include "ferry/ferry.h"
#include "ferry/kernels/kernels.h"

FERRY_GENERIC_FUNCTION(T, square, (T), (T x), { return x * x; });
FERRY_KERNEL(squares, (Out(int, 1, x)), (i), { x(i) = square(i + 1); });
FERRY_GENERIC_KERNEL(total, (T), (In(T, 1, x), Sum(T, sum)), (i), { sum += x(i); });

int main(int argc, char** argv) {
  const ferry::Device device = ferry::open(argc > 1 ? argv[1] : "auto");
  const ferry::SharedTensor<int> x({100});
  const ferry::SharedTensor<int> sum({});
  ferry::parallel_for(device, x.shape(), squares, x);
  ferry::parallel_reduce(device, x.shape(), total, x, sum);
  const auto result = sum.read(ferry::host());
  std::cout << result.span()[0] << " from " << device.name() << '\n';
}
