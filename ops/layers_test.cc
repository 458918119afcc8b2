// Products of mixed types and linear layers, against double precision.
#include "ferry/ops/host/cpu.h"
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using std::int64_t;

using Layers = Drawn;
FERRY_DRAWN_ON_EVERY_DEVICE(Layers);

TEST_P(Layers, Linear) {
  draw([&] {
    const bool is_double = between(0, 5) == 0;
    const auto type = [&] { return is_double ? DType::kFloat64 : any_narrow(); };
    const int64_t in = between(0, 9) == 0 ? 0 : between(1, 450), n = between(1, 450);
    Extents shape = one_of<Extents>({{}, {1}, {3}, {2, 7}});
    const int64_t rows = static_cast<int64_t>(Shape(shape).size());
    const ops::LinearOptions options{one_of({ops::Activation::kNone, ops::Activation::kRelu}),
                                     between(0, 2) == 0, between(0, 1) == 0};
    shape.push_back(in);
    const Array x = array(type(), shape),
                w = array(type(), options.transposed ? Extents{n, in} : Extents{in, n});
    shape.back() = n;
    const Array out = array(between(0, 1) == 0 ? x.view.dtype() : type(), shape);
    const Array bias = between(0, 1) == 0 ? array(type(), {n}) : Array{{}, Values(n)};
    ops::linear(s, x.view, w.view, bias.view, out.view, options);
    EXPECT_TRUE(
        matches(out.view,
                tabulate({rows, n},
                         [&](const Extents& i) {
                           double sum = bias.values[i[1]];
                           for (int64_t p = 0; p < in; ++p)
                             sum += x.values[i[0] * in + p] *
                                    w.values[options.transposed ? i[1] * in + p : p * n + i[1]];
                           if (options.activation == ops::Activation::kRelu)
                             sum = std::max(sum, 0.0);
                           return sum + (options.accumulate ? out.values[i[0] * n + i[1]] : 0);
                         }),
                2 * std::sqrt(in + 1)));
  });
}

TEST_P(Layers, OfOneTypeWithAnyActivation) {
  draw([&] {
    const DType dtype = any_narrow();
    const int64_t rows = one_of<int64_t>({2, 72, 131}), in = one_of<int64_t>({9, 256, 1032}),
                  n = one_of<int64_t>({40, 67, 128});
    const ops::LinearOptions options{
        one_of({ops::Activation::kNone, ops::Activation::kRelu, ops::Activation::kGelu}),
        between(0, 3) == 0, between(0, 1) == 0};
    const AnyView x = array(dtype, {rows, in}).view, bias = array(dtype, {n}).view,
                  w = array(dtype, options.transposed ? Extents{n, in} : Extents{in, n}, -0.1, 0.1)
                          .view,
                  out = array(dtype, {rows, n}).view;
    ops::assign(host(), x.block({{1, 2}, {0, 1}}), NAN);
    const auto wide = [](const AnyView& view) {
      return dense_of(DType::kFloat64, view.shape(), contents_of(view));
    };
    const AnyTensor expected = wide(out);
    ops::linear(host(), wide(x), wide(w), wide(bias), expected, options);
    ops::linear(s, x, w, bias, out, options);
    // A card may compute GELU only as well as 16 bits need.
    const bool is_rough =
        is_gpu() && dtype.size == 2 && options.activation == ops::Activation::kGelu;
    EXPECT_TRUE(matches(out, contents_of(expected), is_rough ? 500 : 10));
  });
}

TEST_P(Layers, LargeSixteenBitProductsOfOddSizes) {
  if (!is_gpu() && !ops::cpu::has_amx()) GTEST_SKIP() << "needs matrix units";
  if (!is_gpu() && !device.is_host()) GTEST_SKIP() << "the host has tried its matrix units";
  for (int form = 0; form < 4; ++form) {
    const ops::GemmOptions options{.transpose_a = form % 2 == 1,
                                   .transpose_b = form >= 2,
                                   .alpha = 0.5,
                                   .beta = form == 1 ? 2.0 : 0.0};
    const int64_t m = 1301, n = form == 2 ? 1200 : 1203, k = 1105;
    const Array a = array(DType::kBFloat16, options.transpose_a ? Extents{k, m} : Extents{m, k}),
                b = array(DType::kBFloat16, options.transpose_b ? Extents{n, k} : Extents{k, n}),
                c = array(form == 3 ? DType::kFloat32 : DType::kBFloat16, {m, n});
    const auto wide = [](const Array& x) {
      return dense_of(DType::kFloat64, x.view.shape(), x.values);
    };
    const AnyTensor expected = wide(c);
    ops::gemm(host(), wide(a), wide(b), expected, options);
    ops::gemm(s, a.view, b.view, c.view, options);
    EXPECT_TRUE(matches(c.view, contents_of(expected), 200)) << form;
  }
}

TEST_P(Layers, HalfWeightsAreNotWidenedIntoATensor) {
  const AnyTensor weights(DType::kBFloat16, {600, 512});
  ops::assign(host(), weights, 0.5);
  device.set_memory_budget(weights.size_bytes() * 5 / 4);
  const Meter meter(device);
  for (const int64_t rows : {1, 9}) {
    const AnyTensor x = dense_of(DType::kFloat32, {rows, 512}, Values(rows * 512, 1 + 0x1p-12)),
                    y(DType::kFloat32, {rows, 600});
    ops::linear(s, x, weights, {}, y, {.transposed = true});
    EXPECT_TRUE(matches(y, Values(rows * 600, 256 + 0x1p-4), 0));
  }
  EXPECT_LE(meter.bytes_in(), weights.size_bytes() + 10 * 512 * sizeof(float));
  device.set_memory_budget(UINT64_MAX);
}

TEST_P(Layers, LongProductsKeepTheirDigits) {
  for (const auto& [m, k] : {std::pair<int64_t, int64_t>(1, 3'000'000), {5, 400'001}}) {
    const SharedTensor<float> a({m, k}), b({k, m + 1}), c({m, m + 1});
    ops::assign(s, a, 1);
    ops::assign(s, b, 0.1);
    ops::assign(s, c, 1e4);
    ops::gemm(s, a, b, c, {.alpha = 2, .beta = 1});
    const double expected = 0.2 * static_cast<double>(k) + 1e4;
    EXPECT_TRUE(matches(c, Values(c.size(), expected), 50 * expected));
  }
}

TEST_P(Layers, ABatchOfLongProductsChangesAllOfItsOutputOrNone) {
  const SharedTensor<float> a({2, 5, 40'000}), b({2, 40'000, 5}), c({2, 5, 5});
  ops::assign(s, a.slice(0, 1), 1);
  ops::assign(s, b, 0.5);
  ops::assign(s, c, 3);
  EXPECT_FERRY_ERROR(ops::gemm(s, a, b, c, {.beta = 2}), kUninitialized, "");
  ops::assign(s, a, 1);
  ops::gemm(s, a, b, c, {.beta = 2});
  EXPECT_TRUE(matches(c, Values(c.size(), 20'006), 0));
}

TEST_P(Layers, ASixteenBitProductIsRoundedOnce) {
  constexpr int64_t kTerms = 1200;
  // The first half comes to 601, which bfloat16 does not have, and the second takes 600 away.
  Values terms(2 * kTerms);
  for (int64_t i = 0; i < 2 * kTerms; ++i)
    terms[i] = i % kTerms == 0 ? 2 : i % kTerms < 600 ? 1 : -1;
  const AnyTensor c(DType::kBFloat16, {2, 2});
  ops::gemm(s, dense_of(c.dtype(), {2, kTerms}, terms),
            dense_of(c.dtype(), {kTerms, 2}, Values(2 * kTerms, 1)), c);
  EXPECT_TRUE(matches(c, Values(4, 1), 0));
}

TEST_P(Layers, ALargeProductIgnoresWhatItsOutputHeld) {
  const Array a = array(DType::kFloat32, {257, 260}), b = array(DType::kFloat32, {260, 259});
  const AnyTensor expected(DType::kFloat32, {257, 259});
  ops::gemm(host(), a.view, b.view, expected);
  const AnyView c =
      dense_of(DType::kFloat32, {258, 261}, Values(258 * 261, NAN)).block({{1, 258}, {1, 260}});
  ops::gemm(s, a.view, b.view, c);
  EXPECT_TRUE(matches(c, contents_of(expected), 40));
}

TEST_P(Layers, ALargeProductOfNothingLeavesItsOutput) {
  const AnyTensor unwritten(DType::kFloat32, {256, 256});
  const Array c = array(DType::kFloat32, {256, 256});
  EXPECT_FERRY_ERROR(ops::gemm(s, unwritten, unwritten, c.view), kUninitialized, "");
  EXPECT_TRUE(matches(c.view, c.values, 0));
}

TEST_P(Layers, BadArgumentsAreNamed) {
  const AnyTensor row(DType::kFloat32, {4});
  EXPECT_FERRY_ERROR(ops::layer_norm(s, row, row, {}, row), kInvalidArgument,
                     "got float32, float32, no tensor, float32");
  const AnyTensor q(DType::kFloat32, {3, 4, 8}), k(DType::kFloat32, {2, 4, 8}),
      half(DType::kFloat16, {8, 8});
  EXPECT_FERRY_ERROR(ops::linear(s, q, half.slice(0, 7), {}, q, {.transposed = true}),
                     kInvalidShape, "weights of [out, in]");
  EXPECT_FERRY_ERROR(ops::gemm(s, k.reshaped({8, 8}), half, half), kInvalidArgument,
                     "a float32 output");
}

}  // namespace
}  // namespace ferry::testing
