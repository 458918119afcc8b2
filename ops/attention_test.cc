// Attention against double precision.
#include "ferry/backends/cuda/detail/nvrtc.h"
#include "ferry/ops/gpu/fused_attention.h"
#include "ferry/ops/host/cpu.h"
#include "ferry/ops/host/tasks.h"
#include "ferry/ops/primitives.h"
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using ops::gpu::AttentionPlan;
using std::int64_t;

class Attention : public Drawn {
 protected:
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

  /// Matrix units round the weights of the values to 16 bits, if the values have 16.
  double error_for(DType dtype) const {
    const bool is_on_amx =
        dtype == DType::kBFloat16 && ops::cpu::serves(device) && ops::cpu::has_amx();
    return is_on_amx || (dtype.size == 2 && device.hardware().backend == "cuda") ? 4000 : 8;
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Attention);

TEST_P(Attention, OfAnyTypes) {
  draw([&] {
    const int64_t batch = between(1, 2), key_heads = between(1, 3),
                  heads = key_heads * between(1, 3);
    const int64_t queries = one_of<int64_t>({1, 2, 19, 50}),
                  keys = queries + between(0, one_of({150, 900})), depth = between(1, 40),
                  width = between(1, 40);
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

TEST_P(Attention, HoldsFewOfItsScoresAtOnce) {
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

TEST_P(Attention, WithACacheOfManyTokensOrInSixteenBits) {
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

TEST_P(Attention, IgnoresKeysWhoseScoreIsMinusInfinity) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    const Extents shape{1, 1, 3, 8};
    Values keys = array(dtype, {700, 8}).values;
    for (int64_t j = 0; j < 400; ++j) keys[8 * j] = -INFINITY;
    const Array q = array(dtype, shape, 1, 2), k = array(dtype, {1, 1, 700, 8}, keys),
                v = array(dtype, {1, 1, 700, 8});
    const AnyView out = output(dtype, shape);
    ops::attention(s, q.view, k.view, v.view, out);
    EXPECT_TRUE(matches(out, attended(q, k, v, shape, {}), error_for(dtype)));
  }
}

TEST_P(Attention, OfHugeScoresIsTheBestKeysValue) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    Values keys(200, 1e9);
    keys[150] = 2e9;
    const Array v = array(dtype, {1, 200, 1});
    const AnyView out = output(dtype, {1, 1, 1});
    ops::attention(s, dense_of(dtype, {1, 1, 1}, {3e9}), dense_of(dtype, {1, 200, 1}, keys), v.view,
                   out, {.scale = 0.3});
    EXPECT_TRUE(matches(out, {v.values[150]}));
  }
}

TEST_P(Attention, InEveryFormOfCudasKernel) {
  if (device.hardware().backend != "cuda" || cuda::Context(device).info().capability_major < 8)
    GTEST_SKIP() << "needs a CUDA card from Ampere on";
  draw([&] {
    // The plan is for a card of another size, and at times for an older one.
    cuda::DeviceInfo card = cuda::Context(device).info();
    card.multiprocessors = one_of({1, 200});
    if (between(0, 2) == 0) card.capability_major = 8;
    const int64_t batch = between(1, 2), key_heads = between(1, 2),
                  heads = key_heads * between(1, 3);
    const int64_t queries = one_of<int64_t>({1, 5, 70, 140}),
                  keys = queries + between(0, queries > 5 ? 200 : 1500) + between(0, 1) * 500,
                  depth = one_of<int64_t>({24, 64, 101, 128}),
                  width = between(0, 2) > 0 ? depth : between(1, 128);
    const DType dtype = any_narrow();
    const Array q = array(dtype, {batch, heads, queries, depth}),
                k = array(dtype, {batch, key_heads, keys, depth}),
                v = array(dtype, {batch, key_heads, keys, width});
    const Extents shape{batch, heads, queries, width};
    const ops::gpu::AttentionWork work{
        q.view, k.view, v.view, output(dtype, shape), between(0, 1) == 0, 0.1};
    const AttentionPlan plan = AttentionPlan::of(work, card).value();
    attend(s, work, plan);
    EXPECT_TRUE(
        matches(work.out, attended(q, k, v, shape, {work.causal, work.scale}), error_for(dtype)))
        << plan.settings() << plan.splits << " splits of " << k.view.shape();
  });
}

TEST_P(Attention, BadArgumentsAreNamed) {
  const AnyTensor q(DType::kFloat32, {3, 4, 8}), k(DType::kFloat32, {2, 4, 8});
  EXPECT_FERRY_ERROR(ops::attention(s, q, k, k, q), kInvalidShape,
                     "key heads that divide the heads");
  const AnyView few = q.block({{0, 3}, {0, 2}});
  EXPECT_FERRY_ERROR(ops::attention(s, q, few, few, q, {.causal = true}), kInvalidShape,
                     "a key for each query");
}

TEST(AttentionPlans, FillTheCardAndCompile) {
  const auto plan_for = [](DType dtype, int64_t queries, int capability) {
    const cuda::DeviceInfo card{0, "", capability, 0, 0, 132, 13000};
    const AnyTensor q(dtype, {1, 16, queries, 64}), k(dtype, {1, 4, 8192, 64});
    const AttentionPlan plan = AttentionPlan::of({q, k, k, q, true, 1}, card).value();
    EXPECT_GE(4 * plan.bands * plan.splits, card.multiprocessors);
    EXPECT_NE(cuda::detail::compile_source(card, plan.source(), plan.options()), "");
    return plan;
  };
  try {
    EXPECT_TRUE(plan_for(DType::kBFloat16, 8192, 9).uses_groups);
    EXPECT_FALSE(plan_for(DType::kFloat16, 1, 8).uses_groups);
    EXPECT_EQ(plan_for(DType::kFloat32, 8192, 9).splits, 1);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) throw;
    GTEST_SKIP() << error.what();
  }
}

}  // namespace
}  // namespace ferry::testing
