// A program outside the repository. It loads the plug-in that its argument names, if any.
#include <iostream>
#include <numeric>

#include "ferry/ferry.h"

int main(int argc, char** argv) {
  const ferry::Device device = ferry::open(argc > 1 ? ferry::load_plugin(argv[1]) : "sim");
  const ferry::SharedTensor<int> x({100});
  try {
    const auto unwritten = x.read(device);
    return 1;
  } catch (const ferry::Error& error) {
    if (error.code() != ferry::ErrorCode::kUninitialized) return 1;
  }
  {
    const auto out = x.write_only(ferry::host());
    std::iota(out.span().begin(), out.span().end(), 1);
  }
  x.prefetch(device);
  x.drop(ferry::host());
  const auto in = x.read(ferry::host());
  std::cout << std::accumulate(in.span().begin(), in.span().end(), 0) << " from " << device.name()
            << ", " << in.memory<ferry::native::FlatBox>().size() << '\n';
}
