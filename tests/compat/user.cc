// A user's program, as the first release describes it. Its arguments are the plug-in and a folder.
#include <algorithm>
#include <iostream>
#include <numeric>

#include "ferry/ferry.h"
#include "ferry/interop/dlpack.h"
#include "ferry/interop/files.h"
#include "ferry/ops/ops.h"

namespace {

using Tensor = ferry::SharedTensor<float>;

int failures = 0;

void expect(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::cerr << "line " << line << " failed\n";
  ++failures;
}

float first(const Tensor& x) {
  const ferry::Access<const float> in = x.read(ferry::host());
  return in.span()[0];
}

void use_tensors(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  Tensor x({4, 2}, "x");
  const Tensor y(x.shape());
  {
    const auto out = x.write_only(ferry::host());
    std::iota(out.span().begin(), out.span().end(), 0.0F);
  }
  x.prefetch(s);
  {
    const auto [in, out] = ferry::acquire(s, ferry::read(x), ferry::write_only(y));
    s.enqueue([from = in.data(), to = out.data(), n = in.size()] {
      std::reverse_copy(from, from + n, to);
    });
  }
  const ferry::Event done = s.record();
  device.default_stream().wait(done);
  ferry::when_done(done).get();
  expect(done.query() && y.is_current(device) && first(y.slice(1, 2)) == 5);
  expect(device.stats().bytes_in == x.size_bytes() && device.stats().bytes_out == 8);

  const Tensor copy = y.clone();
  y.drop(device);
  y.discard();
  device.set_memory_budget(1 << 20);
  device.synchronize();
  x.reshape({8});
  x.resize({3});
  expect(first(copy) == 7 && x.size() == 3 && x.dtype() == ferry::DType::kFloat32);
  try {
    first(y);
    expect(false);
  } catch (const ferry::Error& error) {
    expect(error.code() == ferry::ErrorCode::kUninitialized);
  }
}

void use_libraries(const std::filesystem::path& folder) {
  const ferry::Device device = ferry::sim::new_device({.seed = 2});
  std::vector<float> mine{1, 2, 3, 4};
  Tensor x = ferry::borrow(std::span(mine));
  x.reshape({2, 2});
  const Tensor total({});
  ferry::ops::gemm(device, x, x, x, {.transpose_a = true});
  ferry::ops::sum(device, ferry::ops::relu(x) * 2, total);
  x.write_back();
  expect(mine[0] == 10 && first(total) == 116);

  ferry::save_npy(folder / "x.npy",
                  ferry::from_dlpack(ferry::to_dlpack(ferry::host(), ferry::read(x))));
  ferry::save_safetensors(folder / "x", {{{"x", ferry::load_npy(folder / "x.npy")}}, {{"a", "b"}}});
  expect(first(ferry::load_safetensors(folder / "x").tensors.at("x").as<float>()) == 10);
}

// Without a card, this still has to compile.
void use_cuda() {
  const ferry::Device gpu = ferry::cuda::shared();
  const ferry::cuda::ContextGuard current{ferry::cuda::Context(gpu)};
  const ferry::cuda::PooledStream pooled(gpu);
  const ferry::Stream s = ferry::cuda::wrap_stream(gpu, ferry::cuda::native(pooled));
  const Tensor x = ferry::adopt(std::vector<float>{3});
  const ferry::Kernel scale =
      gpu.compile("__global__ void f(float* x, float a) { *x *= a; }").kernel("f");
  ferry::launch(s, scale, {1, 1}, ferry::read_write(x), 2.0F);
  const auto access = x.read(s);
  expect(first(x) == 6 && access.memory<ferry::cuda::Memory>().size() > access.offset());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  use_tensors(ferry::open("sim:0"));
  use_tensors(ferry::open(ferry::load_plugin(argv[1])));
  use_libraries(argv[2]);
  for (const ferry::BackendInfo& backend : ferry::backends()) {
    if (backend.name == "cuda" && !backend.hardware.empty()) use_cuda();
  }
  std::cout << failures << " failures\n";
  return failures;
}
