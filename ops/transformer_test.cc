// Products of mixed types, linear layers and attention, against double precision.
#include "ferry/ops/primitives.h"
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using std::int64_t;

class Transformer : public Drawn {
 protected:
  DType any_narrow() { return one_of({DType::kFloat32, DType::kFloat16, DType::kBFloat16}); }

  static Values attended(const Array& q, const Array& k, const Array& v, const Extents& shape,
                         const ops::AttentionOptions& options) {
    const int64_t depth = q.view.shape()[3], keys = k.view.shape()[2],
                  group = shape[1] / k.view.shape()[1], width = shape[3];
    Values out;
    for_each_index({shape[0], shape[1], shape[2]}, [&](const Extents& i) {
      const double* const query = &q.values[((i[0] * shape[1] + i[1]) * shape[2] + i[2]) * depth];
      const int64_t first = (i[0] * shape[1] + i[1]) / group * keys;
      Values sums(width);
      double total = 0;
      for (int64_t j = 0; j < (options.causal ? keys - shape[2] + i[2] + 1 : keys); ++j) {
        const double score =
            std::inner_product(query, query + depth, &k.values[(first + j) * depth], 0.0);
        const double weight = std::exp(score * options.scale.value_or(1 / std::sqrt(depth)));
        total += weight;
        for (int64_t d = 0; d < width; ++d) sums[d] += weight * v.values[(first + j) * width + d];
      }
      for (const double sum : sums) out.push_back(sum / total);
    });
    return out;
  }

  /// A card rounds the weights of the values to 16 bits, if the values have 16.
  double error_for(DType dtype) const {
    return dtype.size == 2 && device.hardware().backend == "cuda" ? 4000 : 8;
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Transformer);

TEST_P(Transformer, Linear) {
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

TEST_P(Transformer, HalfWeightsAreNotWidenedIntoATensor) {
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

TEST_P(Transformer, LongProductsKeepTheirDigits) {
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

TEST_P(Transformer, ASixteenBitProductIsRoundedOnce) {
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

TEST_P(Transformer, ALargeProductIgnoresWhatItsOutputHeld) {
  const Array a = array(DType::kFloat32, {257, 260}), b = array(DType::kFloat32, {260, 259});
  const AnyTensor expected(DType::kFloat32, {257, 259});
  ops::gemm(host(), a.view, b.view, expected);
  const AnyView c =
      dense_of(DType::kFloat32, {258, 261}, Values(258 * 261, NAN)).block({{1, 258}, {1, 260}});
  ops::gemm(s, a.view, b.view, c);
  EXPECT_TRUE(matches(c, contents_of(expected), 40));
}

TEST_P(Transformer, ALargeProductOfNothingLeavesItsOutput) {
  const AnyTensor unwritten(DType::kFloat32, {256, 256});
  const Array c = array(DType::kFloat32, {256, 256});
  EXPECT_FERRY_ERROR(ops::gemm(s, unwritten, unwritten, c.view), kUninitialized, "");
  EXPECT_TRUE(matches(c.view, c.values, 0));
}

TEST_P(Transformer, Attention) {
  draw([&] {
    const int64_t batch = between(1, 2), key_heads = between(1, 3),
                  heads = key_heads * between(1, 3);
    const int64_t queries = one_of<int64_t>({1, 2, 19}), keys = queries + between(0, 150),
                  depth = between(1, 40), width = between(1, 40);
    const DType dtype = any_float(), of_cache = dtype == DType::kFloat32 ? any_narrow() : dtype;
    const Array q = array(dtype, {batch, heads, queries, depth}),
                k = array(of_cache, {batch, key_heads, keys, depth}),
                v = array(of_cache, {batch, key_heads, keys, width});
    const ops::AttentionOptions options{between(0, 1) == 0,
                                        between(0, 1) == 0 ? std::optional(0.1) : std::nullopt};
    const Extents shape{batch, heads, queries, width};
    const AnyView out = output(dtype, shape);
    ops::attention(s, q.view, k.view, v.view, out, options);
    EXPECT_TRUE(matches(out, attended(q, k, v, shape, options), error_for(dtype)));
  });
}

TEST_P(Transformer, AttentionHoldsFewOfItsScoresAtOnce) {
  const Extents shape{1, 2, 700, 4};
  const Array q = array(DType::kFloat32, shape), k = array(DType::kFloat32, {1, 1, 700, 4});
  const Values expected = attended(q, k, k, shape, {.causal = true});
  // All of the scores would take nearly 4 MB.
  if (!device.is_host()) device.set_memory_budget(1 << 20);
  const Meter meter(device);
  ops::attention(s, q.view, k.view, k.view, q.view, {.causal = true});
  EXPECT_EQ(meter.bytes_out(), 0);
  device.set_memory_budget(UINT64_MAX);
  EXPECT_TRUE(matches(q.view, expected, 8));
}

TEST_P(Transformer, CausalAttentionOfManyTokensOrInSixteenBits) {
  constexpr int64_t kTokens = 150, kDepth = 8;
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    const Array x = array(dtype, {1, 1, kTokens, kDepth});
    const AnyView rows = x.view.reshaped({kTokens, kDepth});
    const AnyTensor qkv(dtype, {kTokens, 3 * kDepth}), cache(dtype, {kTokens + 5, 2 * kDepth}),
        out(dtype, rows.shape());
    ops::concatenate(host(), {rows, rows, rows}, 1, qkv);
    ops::causal_attention(s, qkv.slice(0, 3), 1, cache, 0, out.slice(0, 3));
    if (dtype == DType::kFloat32) {
      ops::run(s, ops::Attention{qkv.slice(3, kTokens), cache.slice(0, 3), cache.slice(3, kTokens),
                                 out.slice(3, kTokens), 1});
    } else {
      ops::causal_attention(s, qkv.slice(3, kTokens), 1, cache, 3, out.slice(3, kTokens));
    }
    EXPECT_TRUE(matches(out, attended(x, x, x, {1, 1, kTokens, kDepth}, {.causal = true}),
                        error_for(dtype)));
  }
}

TEST_P(Transformer, BadArgumentsAreNamed) {
  const AnyTensor q(DType::kFloat32, {3, 4, 8}), k(DType::kFloat32, {2, 4, 8}),
      half(DType::kFloat16, {8, 8});
  EXPECT_FERRY_ERROR(ops::attention(s, q, k, k, q), kInvalidShape,
                     "key heads that divide the heads");
  const AnyView few = q.block({{0, 3}, {0, 2}});
  EXPECT_FERRY_ERROR(ops::attention(s, q, few, few, q, {.causal = true}), kInvalidShape,
                     "a key for each query");
  EXPECT_FERRY_ERROR(ops::linear(s, q, half.slice(0, 7), {}, q, {.transposed = true}),
                     kInvalidShape, "weights of [out, in]");
  EXPECT_FERRY_ERROR(ops::gemm(s, k.reshaped({8, 8}), half, half), kInvalidArgument,
                     "a float32 output");
}

}  // namespace
}  // namespace ferry::testing
