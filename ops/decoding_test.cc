// The operations of a decoding step: attention over a cache, and a few rows times a matrix.
#include "ferry/backends/cuda/detail/nvrtc.h"
#include "ferry/ops/gpu/thin_product.h"
#include "ops/test_support.h"

namespace ferry::testing {
namespace {

using std::int64_t;

AnyTensor random_of(DType dtype, const Shape& shape, int seed) {
  const AnyTensor x(dtype, shape);
  ops::assign(host(), x, ops::uniform(seed) * 2 - 1);
  return x;
}

Values exact(const AnyView& x) {
  const AnyTensor wide(DType::kFloat64, x.shape());
  ops::assign(host(), wide, x);
  return values_of(wide);
}

::testing::AssertionResult is_within(const Values& actual, const Values& expected, double error) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(actual.at(i) - expected[i]) <= error * (1 + std::abs(expected[i]))))
      return ::testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

struct Step {
  int64_t tokens, heads, key_heads, depth, capacity, position;
  DType dtype = DType::kFloat32;
  bool turns = true;

  /// Turns rows of [tokens, any heads, depth].
  Values turned(Values x, const Values& frequencies) const {
    for (std::size_t row = 0; turns && row < x.size() / depth; ++row) {
      const std::size_t token = row / (x.size() / depth / tokens);
      const auto place = static_cast<float>(position + token);
      for (int64_t i = 0; i < depth / 2; ++i) {
        double &a = x[row * depth + i], &b = x[row * depth + depth / 2 + i];
        const double angle = dtype == DType::kFloat64 ? place * frequencies[i]
                                                      : place * static_cast<float>(frequencies[i]);
        std::tie(a, b) = std::pair(a * std::cos(angle) - b * std::sin(angle),
                                   b * std::cos(angle) + a * std::sin(angle));
      }
    }
    return x;
  }

  Values attended(const Values& q, const Values& keys, const Values& values) const {
    Values out(q.size());
    for (int64_t row = 0; row < tokens * heads; ++row) {
      double total = 0;
      for (int64_t key = 0; key <= position + row / heads; ++key) {
        const int64_t at = (key * key_heads + row % heads / (heads / key_heads)) * depth;
        const double weight =
            std::exp(std::inner_product(&q[row * depth], &q[row * depth] + depth, &keys[at], 0.0) /
                     std::sqrt(depth));
        total += weight;
        for (int64_t d = 0; d < depth; ++d) out[row * depth + d] += weight * values[at + d];
      }
      for (int64_t d = 0; d < depth; ++d) out[row * depth + d] /= total;
    }
    return out;
  }
};

class Decoding : public ::testing::TestWithParam<std::string> {
 protected:
  const Stream s = open(GetParam()).new_stream();
};
INSTANTIATE_TEST_SUITE_P(, Decoding, ::testing::ValuesIn(devices_for_ops()), DeviceLabel());

TEST_P(Decoding, CachedAttentionTakesItsPositionAsANumberOrATensor) {
  for (const Step& step :
       {Step{1, 6, 2, 64, 300, 0}, Step{1, 6, 2, 64, 300, 299},
        Step{3, 2, 2, 20, 9, 5, DType::kFloat32, false},
        Step{8, 4, 1, 128, 2100, 1500, DType::kBFloat16}, Step{1, 2, 1, 4, 5000, 3},
        Step{21, 2, 1, 6, 40, 11}, Step{2, 2, 1, 8, 7, 4, DType::kFloat64}}) {
    const auto& [tokens, heads, key_heads, depth, capacity, position, dtype, turns] = step;
    const AnyView all = random_of(dtype, {tokens, heads + 2 * key_heads, depth}, 1);
    const AnyView q = all.block({{0, tokens}, {0, heads}}),
                  k = all.block({{0, tokens}, {heads, heads + key_heads}}),
                  v = all.block({{0, tokens}, {heads + key_heads, heads + 2 * key_heads}});
    const AnyTensor frequencies = random_of(DType::kFloat32, {depth / 2}, 2),
                    place(DType::kInt32, {});
    ops::assign(host(), place, position);
    const double error = dtype.size == 2 ? 1e-2 : 2e-5;
    for (const ops::Expr& where : {ops::Expr(position), ops::Expr(place)}) {
      SCOPED_TRACE(to_string(all.shape()) + " at " + std::to_string(position));
      const AnyView keys = random_of(dtype, {key_heads, capacity, depth}, 3).permute({1, 0, 2}),
                    values = random_of(dtype, keys.shape(), 4), out = AnyTensor(dtype, q.shape());
      Values new_keys = exact(keys), new_values = exact(values);
      std::ranges::copy(step.turned(exact(k), exact(frequencies)),
                        &new_keys[position * key_heads * depth]);
      std::ranges::copy(exact(v), &new_values[position * key_heads * depth]);
      ops::cached_attention(s, q, k, v, keys, values, where, out,
                            {turns ? AnyView(frequencies) : AnyView()});
      EXPECT_TRUE(is_within(exact(keys), new_keys, error));
      EXPECT_TRUE(is_within(exact(values), new_values, 0));
      EXPECT_TRUE(is_within(
          exact(out),
          step.attended(step.turned(exact(q), exact(frequencies)), new_keys, new_values), error));
    }
  }
}

TEST_P(Decoding, CachedAttentionWithNoRoomChangesNoCache) {
  const AnyTensor q = random_of(DType::kFloat32, {2, 2, 8}, 1), out(q.dtype(), q.shape()),
                  keys = random_of(q.dtype(), {5, 2, 8}, 2), values = keys.clone(),
                  place(DType::kInt64, {});
  const Values before = values_of(keys);
  for (const int64_t position : {int64_t{-1}, int64_t{4}, INT64_MAX}) {
    ops::assign(s, place, position);
    ops::cached_attention(s, q, q, q, keys, values, place, out);
    EXPECT_TRUE(std::ranges::all_of(values_of(out), [](double x) { return std::isnan(x); }))
        << position;
    EXPECT_EQ(values_of(keys), before);
    EXPECT_FERRY_ERROR(ops::cached_attention(s, q, q, q, keys, values, position, out),
                       kInvalidArgument, "room in the caches");
  }
  EXPECT_FERRY_ERROR(ops::cached_attention(s, q, q, q, keys, values, place + 1, out),
                     kInvalidArgument, "rank 0");
  EXPECT_FERRY_ERROR(ops::cached_attention(s, q, q, keys, keys, values, 0, out), kInvalidShape,
                     "[capacity, key heads, depth]");
  EXPECT_FERRY_ERROR(ops::cached_attention(s, q, q, q, keys, keys, 0, out), kInvalidArgument,
                     "overlap");
}

TEST_P(Decoding, AFewRowsTimesAMatrixOfAnyType) {
  int seed = 0;
  for (const auto [m, n, k] :
       {std::array<int64_t, 3>{1, 264, 776}, {3, 1001, 256}, {4, 256, 9000}, {2, 2200, 264}}) {
    for (const auto& [inputs, stored] : {std::pair(DType::kFloat32, DType::kFloat32),
                                         {DType::kFloat32, DType::kBFloat16},
                                         {DType::kFloat16, DType::kFloat16}}) {
      const bool transposed = ++seed % 2 == 0;
      const AnyTensor x = random_of(inputs, {m, k}, 1), bias = random_of(stored, {n}, 2),
                      weights = random_of(stored, transposed ? Shape{n, k} : Shape{k, n}, 3),
                      out = random_of(inputs, {m, n}, 4);
      const Values a = exact(x), b = exact(transposed ? AnyView(weights) : weights.permute({1, 0})),
                   offsets = exact(bias);
      Values expected = exact(out);
      for (int64_t i = 0; i < m * n; ++i)
        expected[i] += std::max(0.0, std::inner_product(&a[i / n * k], &a[i / n * k] + k,
                                                        &b[i % n * k], offsets[i % n]));
      ops::linear(s, x, weights, bias, out, {ops::Activation::kRelu, true, transposed});
      EXPECT_TRUE(is_within(exact(out), expected, inputs.size == 2 ? 2e-3 : 3e-4))
          << weights.shape() << ' ' << m << ' ' << transposed;
    }
  }
}

// Each kernel may start early, and the products read their weights at once.
TEST_P(Decoding, AFewRowsOfAFewTermsTimesAWideMatrix) {
  for (const auto [m, n, k] : {std::array<int64_t, 3>{4, 9001, 3}, {1, 777, 15}, {3, 20000, 1}}) {
    for (const DType type : {DType::kFloat32, DType::kBFloat16, DType::kFloat16}) {
      const AnyTensor x = random_of(type, {m, k}, 1), bias = random_of(type, {n}, 2),
                      weights = random_of(type, {n, k}, 3), out(type, {m, n});
      const Values a = exact(x), b = exact(weights), offsets = exact(bias);
      Values expected(m * n);
      for (int64_t i = 0; i < m * n; ++i)
        expected[i] =
            std::inner_product(&a[i / n * k], &a[i / n * k] + k, &b[i % n * k], offsets[i % n]);
      ops::linear(s, x, weights, bias, out, {.transposed = true});
      EXPECT_TRUE(is_within(exact(out), expected, type.size == 2 ? 2e-2 : 1e-5))
          << weights.shape() << ' ' << to_string(type);
    }
  }
}

TEST_P(Decoding, AProductInAGraphSeesWeightsThatTheGraphHasJustWritten) {
  const AnyTensor x(DType::kFloat32, {1, 512}), weights(x.dtype(), {2048, 512}),
      y(x.dtype(), {1, 2048});
  ops::assign(s, x, 1);
  ops::assign(s, weights, 0);
  ops::assign(s, y, 0);
  const Graph graph = Graph::capture(s, [&] {
    for (int i = 0; i < 4; ++i) {
      ops::assign(s, weights, weights + 1);
      ops::linear(s, x, weights, {}, y, {.accumulate = true, .transposed = true});
    }
  });
  for (int i = 0; i < 3; ++i) graph.launch(s);
  EXPECT_TRUE(values_of(y) == Values(2048, 512 * 78));
}

TEST(ThinPlans, FillTheCardAndCompile) {
  const cuda::DeviceInfo card{0, "", 9, 0, 0, 132, 13000};
  try {
    for (const bool transposed : {false, true}) {
      const AnyView a = AnyTensor(DType::kFloat32, {2, 4096}),
                    b = AnyTensor(DType::kBFloat16, {4096, 4096}), none;
      const auto plan = ops::gpu::ThinPlan::of(
                            {a, b, none, a, 2, 4096, 4096, {.transpose_b = transposed}, {}}, 132)
                            .value();
      EXPECT_GE(plan.blocks, 132);
      EXPECT_NE(cuda::detail::compile_source(card, plan.source(), {"-DFERRY_EARLY_READS=1"}), "");
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) throw;
    GTEST_SKIP() << error.what();
  }
}

}  // namespace
}  // namespace ferry::testing
