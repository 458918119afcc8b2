#include <cstdlib>
#include <sstream>
#include <thread>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/python_script.h"
#include "benchmarks/rows.h"
#include "examples/mlp/network.h"
#include "ferry/framework/shared_library.h"
#include "ferry/ops/ops.h"

namespace compare {
namespace {

namespace ops = ferry::ops;
using Tensor = ferry::SharedTensor<float>;

/// Not constant, since that would let a card run faster than it does on real data.
Tensor varied(const ferry::Stream& stream, const ferry::Shape& shape) {
  Tensor x({shape.size()});
  ops::assign(stream, x, ops::tanh(ops::column() / static_cast<double>(x.size())) - 0.3);
  x.reshape(shape);
  return x;
}

template <class Work>
Sampler on_stream(const ferry::Stream& stream, int count, Work work) {
  return [=] {
    return time_each(1,
                     [&] {
                       for (int i = 0; i < count; ++i) work();
                       stream.synchronize();
                     }) /
           count;
  };
}

void cublas_row(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "ops/gemm", device)) return;
  constexpr int kSize = 4096;
  const ferry::Stream stream = device.new_stream();
  const Tensor a = varied(stream, {kSize, kSize});
  const Tensor b = varied(stream, {kSize, kSize});
  const Tensor c = varied(stream, {kSize, kSize});
  const Tensor bare_c = varied(stream, {kSize, kSize});
  const auto sgemm =
      reinterpret_cast<int (*)(cublasContext*, int, int, int, int, int, const float*, const float*,
                               int, const float*, int, const float*, float*, int)>(
          ferry::cuda::Cublas::symbol("cublasSgemm_v2"));
  const ferry::cuda::Cublas blas(stream);
  const BareCuda bare(device);
  const auto in = ferry::acquire(stream, ferry::read(a), ferry::read(b), ferry::write_only(bare_c));
  const std::array factors{1.0F, 0.0F};
  table.measure(
      {"ops/gemm", "cublasSgemm, 4096^3", Target::at_least(0.98), 11},
      on_stream(stream, 4, [&] { ops::gemm(stream, a, b, c); }), on_stream(stream, 4, [&] {
        ok(sgemm(blas.native(), 0, 0, kSize, kSize, kSize, &factors[0], std::get<1>(in).data(),
                 kSize, std::get<0>(in).data(), kSize, &factors[1], std::get<2>(in).data(), kSize));
      }));
}

void openblas_row(Table& table) {
  if (!table.wants("ops/cpu_gemm")) return;
  constexpr int kSize = 1024;
#ifdef __x86_64__
  // An OpenBLAS that is older than the CPU would fall back to a slow kernel.
  if (__builtin_cpu_supports("avx2"))
    setenv("OPENBLAS_CORETYPE", __builtin_cpu_supports("avx512f") ? "SkylakeX" : "Haswell", 0);
#endif
  void (*sgemm)(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                float*, int) = nullptr;
  try {
    ferry::SharedLibrary("OpenBLAS", {"libopenblas.so.0"}, ferry::ErrorCode::kUnsupported)
        .bind(sgemm, "cblas_sgemm");
  } catch (const ferry::Error& error) {
    return table.skip("ops/cpu_gemm", error.what());
  }
  const ferry::Stream stream = ferry::host();
  const Tensor a = varied(stream, {kSize, kSize});
  const Tensor b = varied(stream, {kSize, kSize});
  const Tensor c = varied(stream, {kSize, kSize});
  const auto in = ferry::acquire(stream, ferry::read(a), ferry::read(b));
  std::vector<float> out(c.size());
  const auto sampler = [](auto work) {
    return [work] {
      std::this_thread::sleep_for(
          std::chrono::milliseconds(150));  // The other side's threads stop spinning.
      work();
      return time_each(4, work);
    };
  };
  constexpr int kRowMajor = 101, kPlain = 111;
  table.measure({"ops/cpu_gemm", "OpenBLAS, 1024^3, on all cores", Target::at_least(0.85), 9},
                sampler([&] { ops::gemm(stream, a, b, c); }), sampler([&] {
                  sgemm(kRowMajor, kPlain, kPlain, kSize, kSize, kSize, 1, std::get<0>(in).data(),
                        kSize, std::get<1>(in).data(), kSize, 0, out.data(), kSize);
                }));
}

void half_weights_rows(Table& table) {
  constexpr std::int64_t kIn = 4096, kOut = 14336;
  const ferry::Stream s = ferry::host();
  for (const ferry::DType dtype : {ferry::DType::kFloat16, ferry::DType::kBFloat16}) {
    for (const bool transposed : {true, false}) {
      const std::string name =
          "ops/cpu_row/" + to_string(dtype) + (transposed ? "_out_in" : "_in_out");
      if (!table.wants(name)) continue;
      const Tensor x = varied(s, {1, kIn}), y({1, kOut}),
                   wide = varied(s, transposed ? ferry::Shape{kOut, kIn} : ferry::Shape{kIn, kOut});
      const ferry::AnyTensor narrow(dtype, wide.shape());
      ops::assign(s, narrow, wide);
      const auto with = [&](const ferry::AnyView& weights) {
        return on_stream(s, 4,
                         [=] { ops::linear(s, x, weights, {}, y, {.transposed = transposed}); });
      };
      table.measure({name, "the same row times float32 weights", Target::at_most(0.7), 15},
                    with(narrow), with(wide));
    }
  }
}

void pytorch_rows(Table& table, const ferry::Device& device) {
  bool wanted = false;
  for (const char* name : {"torch/axpy", "torch/sum", "torch/softmax", "torch/fused",
                           "torch/mlp_step", "graph/mlp_step"})
    wanted |= on_cuda(table, name, device);
  if (!wanted) return;
  constexpr char kScript[] =
#include "benchmarks/torch_baselines.py.inc"
      ;
  std::istringstream theirs(output_of_python(kScript, "2>/dev/null"));

  const ferry::Stream s = device.new_stream();
  const Tensor a = varied(s, {16384, 4096}), b = varied(s, a.shape()), c = varied(s, a.shape()),
               out = varied(s, a.shape());
  const Tensor scalar({});
  double seconds = 0;
  const auto row = [&](const char* name, const char* baseline, Target target, int count,
                       auto work) {
    if (!(theirs >> seconds)) return table.skip(name, "needs python3 with PyTorch for CUDA");
    table.measure({name, baseline, target, 11}, on_stream(s, count, work), [=] { return seconds; });
  };
  row("torch/axpy", "PyTorch, 64M floats", Target::at_least(0.98), 20,
      [&] { ops::axpy(s, 0.5, a, out); });
  row("torch/sum", "PyTorch, 64M floats", Target::at_least(0.98), 20,
      [&] { ops::sum(s, a, scalar); });
  row("torch/softmax", "PyTorch, 16384 x 4096", Target::at_least(1.1), 20,
      [&] { ops::softmax(s, a, out); });
  row("torch/fused", "torch.compile of tanh(a*b+c)*2", Target::at_most(1.03), 20,
      [&] { ops::assign(s, out, ops::tanh(ops::Expr(a) * b + c) * 2); });
  mlp::Network network(s, 64, 128, 10);
  const Tensor batch = varied(s, {64, 64});
  const mlp::Labels labels = ferry::adopt(std::vector<std::int32_t>(64, 3));
  row("torch/mlp_step", "PyTorch's replayed CUDA graph", Target::at_most(1), 200,
      [&] { network.train(batch, labels, 0.01, scalar); });
  if (!theirs) return table.skip("graph/mlp_step", "needs python3 with PyTorch for CUDA");
  const Tensor rate({});
  ops::assign(s, rate, 0.01);
  const ferry::Graph step =
      ferry::Graph::capture(s, [&] { network.train(batch, labels, rate, scalar); });
  table.measure({"graph/mlp_step", "PyTorch's replayed CUDA graph", Target::at_most(0.5), 11},
                on_stream(s, 200, [&] { step.launch(s); }), [=] { return seconds; });
}

}  // namespace

void ops_rows(Table& table, const ferry::Device& device) {
  cublas_row(table, device);
  openblas_row(table);
  half_weights_rows(table);
  pytorch_rows(table, device);
}

}  // namespace compare
