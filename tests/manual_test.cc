// Compiles and runs the C++ in the manual. Each page's snippets are included in order.
#include <algorithm>
#include <map>
#include <mutex>

#include "ferry/interop/dlpack.h"
#include "ferry/interop/eigen.h"
#include "ferry/interop/files.h"
#include "ferry/kernels/kernels.h"
#include "ferry/ops/ops.h"
#include "ferry/ops/registry.h"
#include "tests/support/files.h"
#include "tests/support/on_gpu.h"

namespace {

using namespace ferry::testing;
using Floats = std::vector<float>;

#include "docs/building-a-library.md.inc"

TEST(Manual, BuildingALibrary) {
  add_tuned_kernels();
  EXPECT_EQ(&tuning_of(ferry::host()), &tuning_of(ferry::host()));
  for (const std::string& name : first_device_of_each_backend()) {
    for (const int side : {2, 32}) {
      const auto x = tensor_of(Floats(3 * side * side, 5)).reshaped({3, side * side});
      normalise(ferry::open(name), x, x);
      for (const float value : contents(x)) ASSERT_NEAR(value * side, 1, 1e-5) << name;
    }
  }
}

#include "docs/kernels.md.inc"

TEST(Manual, Kernels) {
  for (const std::string& name : first_device_of_each_backend()) {
    const ferry::Stream s = ferry::open(name);
    const auto u = tensor_of(Floats(12, 2)).reshaped({3, 4});
    EXPECT_EQ(contents(blur_and_summarise(s, u, tensor_of(Floats(12, 1)).reshaped({3, 4}))),
              (Floats{14, 2}))
        << name;
    EXPECT_EQ(peak_of(s, tensor_of<float>({1, 2, 9, 4, 5, 6}).reshaped({3, 2}), 2), 9) << name;
    const auto bins = tensor_of(Ints(kBins));
    ferry::parallel_for(s, 2, count_by_distance, tensor_of<Point>({{4, 5.5F}, {99, 0}}),
                        Point{1, 1}, bins);
    EXPECT_EQ(contents(bins)[5] + contents(bins)[kBins - 1], 2) << name;
  }
}

#include "docs/operations.md.inc"

TEST(Manual, Operations) {
  const auto x = tensor_of<float>({1, 50, 3, 10}).reshaped({2, 2});
  standardise(ferry::open("sim"), x, x);
  EXPECT_EQ(contents(x), (Floats{-1, 1, 1, -1}));
}

#include "docs/graphs.md.inc"

TEST(Manual, Graphs) {
  for (const std::string& name : first_device_of_each_backend()) {
    const auto x = tensor_of<float>({1, 7});
    approach(ferry::open(name), x, tensor_of<float>({4, 4}));
    EXPECT_FLOAT_EQ(contents(x)[0], 3.25) << name;
    EXPECT_FLOAT_EQ(contents(x)[1], 4.75) << name;
  }
}

#include "docs/layers.md.inc"

TEST(Manual, Layers) {
  const ferry::Stream s = ferry::open("sim");
  const auto filled = [](const ferry::Shape& shape, float value) {
    return tensor_of(Floats(shape.size(), value)).reshaped(shape);
  };
  const ferry::AnyView pooled =
      convolve_and_pool(s, filled({1, 2, 2, 2}, 1), filled({1, 2, 3, 3}, 1), filled({1}, 1));
  EXPECT_EQ(contents(ferry::AnyTensor::from_dense(pooled).as<float>()), Floats{9});

  const auto layer = [&](float value) {
    return std::vector<ferry::ops::RecurrentWeights>{
        {filled({4, 1}, value), filled({4, 1}, value)}};
  };
  const auto weights = layer(0.5);
  fit_sequence(s, filled({3, 1, 1}, 1), filled({3, 1, 1}, 1), weights, layer(0), layer(0));
  for (const float weight : contents(ferry::AnyTensor::from_dense(weights[0].input).as<float>()))
    EXPECT_GT(weight, 0.5);
}

TEST(Manual, Embedding) {
  const ferry::Device device = ferry::open("sim");
  const TemporaryFolder temporary;
  const std::filesystem::path folder = temporary.path();
#include "docs/embedding.md.inc"
  EXPECT_EQ(samples, (Floats{2, 3, 2, 20, 21, 20}));
  EXPECT_EQ(strided.shape(), column.shape());
  EXPECT_EQ(contents(ferry::load_npy(folder / "column.npy").as<float>()), (Floats{3, 21}));
  EXPECT_EQ(contents(weights.as<float>()), samples);
  EXPECT_EQ(contents(imported.as<float>()), samples);
  EXPECT_EQ(identity.shape(), ferry::Shape({3, 3}));
}

TEST(Manual, Sim) {
  const ferry::SharedTensor<float> x({2});
#include "docs/sim.md.inc"
  EXPECT_EQ(contents(x), (Floats{1, 1}));
}

TEST(Manual, Threads) {
  const ferry::SharedTensor<float> x({2});
#include "docs/threads.md.inc"
  EXPECT_EQ(in.span().back(), 1);
}

TEST(Manual, Views) {
  const ferry::Stream s = ferry::open("sim");
  const ferry::SharedTensor<float> a({4, 6});
#include "docs/views.md.inc"
  EXPECT_EQ(contents(turned), (Floats{0, 10, 1, 11, 2, 12}));
}

TEST(Manual, Memory) {
  const ferry::Stream s = ferry::open("sim");
  const auto batch = [all = tensor_of(ramp(4))](int i) { return all.slice(i, i + 1); };
  const auto work = [&](const ferry::SharedTensor<int>& part) { add_on(s, part, 1); };
  const int count = 4;
#include "docs/memory.md.inc"
  EXPECT_TRUE(batch(3).is_current(ferry::host()));
  EXPECT_EQ(contents(batch(3)), Ints{4});
}

class ManualOnGpu : public OnGpu {};

TEST_F(ManualOnGpu, Cuda) {
  const auto x = tensor_of(ramp(4));
  const ferry::SharedTensor<int> y({4});
  CUstream_st* const my_stream = ferry::cuda::native(stream);
  // The snippet's <<<>>> is left out, since this is not compiled by nvcc.
  const auto my_kernel = [&](const int* in, int* out) {
    ferry::launch(stream, kernel("copy"), {1, 4}, in, out);
  };
#include "docs/cuda.md.inc"
  EXPECT_EQ(contents(y), ramp(4));
}

}  // namespace
