// A library outside Ferry that supplies operations for a backend, as release 0.2 describes it. Its
// arguments are devices, each of another backend.
#include <atomic>
#include <cstdint>
#include <iostream>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "checks.h"
#include "ferry/ferry.h"
#include "ferry/kernels/kernels.h"
#include "ferry/ops/ops.h"
#include "ferry/ops/primitives.h"
#include "ferry/ops/registry.h"

namespace {

namespace ops = ferry::ops;
using Tensor = ferry::SharedTensor<float>;
using View = ferry::TensorView<float>;
using Floats = std::vector<float>;

/// The library keeps one for each device and each stream.
struct Calls {
  std::atomic<int> dense = 0, strided = 0, declined = 0;
};

Calls& calls_on(const ferry::Device& device) {
  return device.attached<Calls>([] { return std::make_unique<Calls>(); });
}

Calls& calls_on(const ferry::Stream& stream) {
  return stream.attached<Calls>([] { return std::make_shared<Calls>(); });
}

FERRY_KERNEL(multiply, (In(float, 2, a), In(float, 2, b), Out(float, 2, c), Value(float, alpha)),
             (i, j), {
               float sum = 0;
               for (std::int64_t k = 0; k < a.extent(1); ++k) sum += a(i, k) * b(k, j);
               c(i, j) = alpha * sum;
             });

/// For `ops::Gemm` and `ops::StridedGemm`. It leaves all but the plainest products to Ferry.
template <class Product>
bool try_multiply(const ferry::Stream& s, const Product& op) {
  if (op.batch != 1 || op.options.beta != 0 || op.c.dtype() != ferry::DType::kFloat32) {
    ++calls_on(s.device()).declined;
    return false;
  }
  View a = op.a.template as<float>(), b = op.b.template as<float>();
  if (op.options.transpose_a) a = a.permute({1, 0});
  if (op.options.transpose_b) b = b.permute({1, 0});
  expect(a.shape()[1] == op.k);
  ferry::parallel_for(s, {op.m, op.n}, multiply, a, b, op.c.template as<float>(), op.options.alpha);
  Calls& calls = calls_on(s.device());
  ++(std::is_same_v<Product, ops::Gemm> ? calls.dense : calls.strided);
  return true;
}

void supply_products(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  const Tensor wide = tensor({2, 3}, {1, 2, 0, 3, 4, 0}), b = tensor({2, 2}, {1, 1, 0, 1});
  const View a = wide.block({{0, 2}, {0, 2}});
  const Tensor c({2, 2});
  const Calls& calls = calls_on(device);

  ops::implement<ops::Gemm>(device.hardware().backend, try_multiply<ops::Gemm>);
  ops::gemm(s, b, b, c, {.transpose_b = true, .alpha = 2});
  expect(values(c) == Floats{4, 2, 2, 2} && calls.dense == 1);
  ops::gemm(s, a, b, c);
  expect(values(c) == Floats{1, 3, 3, 7} && calls.dense == 2);

  ops::implement<ops::StridedGemm>(device.hardware().backend, try_multiply<ops::StridedGemm>);
  ops::gemm(s, b, a, c);
  expect(values(c) == Floats{4, 6, 3, 4} && calls.dense == 2 && calls.strided == 1);
  ops::gemm(s, b, b, c, {.beta = 1});
  expect(values(c) == Floats{5, 8, 3, 5} && calls.declined >= 1);
}

void watch_formulas(const ferry::Device& device) {
  ops::implement<ops::Map>(device.hardware().backend,
                           [](const ferry::Stream& s, const ops::Map& op) {
                             if (op.formula.size == 2 && op.out.size() == 2) ++calls_on(s).declined;
                             return false;
                           });
  const ferry::Stream s = device.new_stream();
  const Tensor x = tensor({2}, {1, 2});
  ops::assign(s, x, x * 3);
  expect(values(x) == Floats{3, 6} && calls_on(s).declined >= 1);
  expect(calls_on(device.new_stream()).declined == 0);
}

/// An operation of the library's own, which at first only the host has.
struct Fill {
  static constexpr char kName[] = "compat_fill";
  View out;
  float value;
};

bool fill_on_the_host(const ferry::Stream& s, const Fill& op) {
  if (op.value < 0) return false;
  const auto out = op.out.write_only(s);
  s.enqueue(
      [data = out.data(), stride = out.stride(0), size = op.out.shape()[0], value = op.value] {
        ferry::native::for_each_part(size, [&](std::int64_t i) { data[i * stride] = value; });
      });
  return true;
}

void supply_an_own_operation(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  const Tensor x({3});
  expect(ops::try_run(s, Fill{x, 1}) == device.is_host());
  ops::run(s, Fill{x, 2});
  expect(values(x) == Floats{2, 2, 2});
  expect_error(ferry::ErrorCode::kUnsupported, [&] { ops::run(s, Fill{x, -1}); });

  ops::implement<Fill>(device.hardware().backend, [](const ferry::Stream& on, const Fill& op) {
    if (op.value != 7) return false;
    ops::assign(on, op.out, op.value);
    ++calls_on(on).dense;
    return true;
  });
  expect(ops::try_run(s, Fill{x, 7}) && values(x) == Floats{7, 7, 7} && calls_on(s).dense == 1);
}

/// What a library needs to call a vendor's own. Without a card, this still has to compile.
void ask_about_vendors(const ferry::Device& device) {
  if (device.hardware().backend == "opencl" && ferry::opencl::Context(device).has_doubles())
    device.compile("__kernel void f(__global double* x) { *x = 1; }").kernel("f");
  if (device.hardware().backend != "cuda") return;
  for (const ferry::cuda::LibraryInfo& library : ferry::cuda::libraries())
    expect(!library.name.empty() && (!library.path.empty() || !library.reason.empty()));
  try {
    const ferry::Stream s = device.new_stream();
    const ferry::cuda::Cudnn cudnn(s);
    const ferry::cuda::RelaxedContextGuard current{ferry::cuda::Context(device)};
    using GetStream = int(cudnnContext*, CUstream_st**);
    const auto get = reinterpret_cast<GetStream*>(ferry::cuda::Cudnn::symbol("cudnnGetStream"));
    CUstream_st* bound = nullptr;
    ferry::cuda::Cudnn::check(get(cudnn.native(), &bound), "cudnnGetStream");
    expect(bound == ferry::cuda::native(cudnn.stream()));
  } catch (const ferry::Error& error) {
    expect(error.code() == ferry::ErrorCode::kUnsupported);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  expect(ferry::native::thread_count() >= 1);
  ops::implement<Fill>("native", fill_on_the_host);
  for (int i = 1; i < argc; ++i) {
    const ferry::Device device = ferry::open(argv[i]);
    supply_products(device);
    watch_formulas(device);
    supply_an_own_operation(device);
    ask_about_vendors(device);
  }
  std::cout << failures << " failures\n";
  return failures == 0 ? 0 : 1;
}
