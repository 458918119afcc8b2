// How tasks are laid on a large NVIDIA card, and that CUDA's compiler takes the kernels. Neither
// needs the card.
#include <locale>

#include "ferry/backends/cuda/detail/nvrtc.h"
#include "ferry/ops/gpu/generator.h"
#include "ops/test_support.h"

namespace ferry::testing {
namespace {

using ops::Expr;
using ops::detail::Graph;
using ops::detail::Op;
using ops::gpu::Variant;

class Mappings : public ::testing::Test {
 protected:
  /// The host gives it addresses, but never touches its pages.
  static AnyView tensor(DType dtype, const Shape& shape) {
    const AnyTensor x(dtype, shape);
    x.write_only(host()).release();
    return x;
  }

  Variant map(const Shape& shape, const Expr& formula, const AnyView& out,
              const Shape* kept = nullptr) {
    namespace detail = ops::detail;
    const detail::Result result{out, formula, kept && out.shape() == *kept};
    const detail::Listing listing({"test", shape, {&result, 1}, kept});
    const auto plan = plan_for(listing);
    const detail::Region region{shape, kept, shape, kept};
    detail::Task task{"test", {plan, &plan->parts[0].program}, region};
    for (const auto source : plan->parts[0].inputs)
      task.operands.push_back(listing.inputs[source.index]);
    task.operands.push_back({&out, detail::kNoAxis});
    const Device device = host();
    const Where where(device);
    const detail::OpenTask open(where, task);
    const detail::Layout layout(task, open);
    std::vector<std::uint64_t> addresses(layout.operands);
    for (std::size_t k = 0; k < layout.operands; ++k)
      addresses[k] = task.operands[k].view ? open.lease(k).offset : 0;
    const ops::gpu::Mapping mapping(task, layout, kCard, addresses);
    sources_.push_back(source_for(*task.program, mapping.variant, kCard));
    if (mapping.variant.is_split)
      sources_.push_back(source_for(*task.program, mapping.finish(layout, kCard).variant, kCard));
    return mapping.variant;
  }

  Variant reduce(Op op, const AnyView& x, const Shape& kept) {
    return map(x.shape(), Graph::fold(op, x),
               tensor(finds_position(op) ? DType::kInt64 : x.dtype(), kept), &kept);
  }

  Variant softmax(const AnyView& x) {
    const Shape kept{x.shape()[0], 1};
    const Expr each = exp(x - Graph::fold(Op::kMax, x));
    return map(x.shape(), each * (1.0 / Graph::fold(Op::kSum, each)), x, &kept);
  }

  void TearDown() override {
    try {
      for (const std::string& source : sources_)
        EXPECT_NE(cuda::detail::compile_source({0, "", 9, 0, 0, 2, 13000}, source, kCard.options()),
                  "");
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) throw;
      GTEST_SKIP() << error.what();
    }
  }

 private:
  static constexpr ops::gpu::Target kCard{true, true, false, 132, 1024};
  std::vector<std::string> sources_;
};

TEST_F(Mappings, PackOnlyWhatIsAligned) {
  const AnyView x = tensor(DType::kBFloat16, {4001, 3});
  const Variant flat = map(x.shape(), ops::gelu(x + tensor(DType::kBFloat16, {3})), x);
  EXPECT_EQ(flat.vector, 8);
  EXPECT_TRUE(flat.has_tail && !flat.has_whole_groups);
  EXPECT_EQ(map({4000, 3}, ops::erf(x.slice(1, 4001)), tensor(DType::kFloat64, {4000, 3})).vector,
            1);
}

TEST_F(Mappings, RandomNumbersCastsAndGathers) {
  const AnyView x = tensor(DType::kFloat32, {64, 64});
  EXPECT_EQ(map(x.shape(), ops::normal(1) + ops::uniform(2), x).vector, 4);
  EXPECT_EQ(map(x.shape(), ops::cast(ops::pow(x, x), DType::kInt8) * 3,
                tensor(DType::kFloat16, x.shape()))
                .vector,
            4);
  EXPECT_EQ(map(x.shape(), Graph::gather(x, 1, tensor(DType::kInt64, {64, 1})),
                tensor(DType::kFloat32, x.shape()))
                .vector,
            4);
}

TEST_F(Mappings, AThreadTakesAShortRowAndBlocksShareALongOne) {
  EXPECT_EQ(reduce(Op::kSum, tensor(DType::kFloat32, {99'999, 3}), {99'999, 1}).lanes, 1);
  EXPECT_TRUE(reduce(Op::kArgmax, tensor(DType::kBFloat16, {3, 999'999}), {3, 1}).is_split);
  const Variant columns = reduce(Op::kSum, tensor(DType::kFloat64, {99'999, 3}), {1, 3});
  EXPECT_TRUE(columns.is_across && columns.is_split);
}

TEST_F(Mappings, ARowStaysInRegistersIfItCan) {
  EXPECT_TRUE(softmax(tensor(DType::kFloat32, {999, 10})).is_resident);
  EXPECT_TRUE(softmax(tensor(DType::kBFloat16, {99, 4096})).is_resident);
  EXPECT_FALSE(softmax(tensor(DType::kFloat32, {99, 50'001})).is_resident);
}

TEST_F(Mappings, SourceIgnoresTheGlobalLocale) {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\1"; }
  };
  const std::locale before = std::locale::global({std::locale(), new Grouping});
  EXPECT_EQ(softmax(tensor(DType::kFloat32, {9, 1000})).threads, 128);
  std::locale::global(before);
}

TEST_F(Mappings, AnyNumberOfRowsFitsTheGrid) {
  const Expr all = tensor(DType::kFloat32, {1 << 16, 1, 1}) * tensor(DType::kFloat32, {1 << 17, 2});
  const Shape kept{1 << 16, 1, 1};
  EXPECT_TRUE(
      map({1 << 16, 1 << 17, 2}, Graph::fold(Op::kArgmin, all), tensor(DType::kInt64, kept), &kept)
          .is_wide);
}

}  // namespace
}  // namespace ferry::testing
