// Shapes, types and handles.
#include <cstdint>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

template <class Guard>
constexpr bool kHasData = requires { *std::declval<Guard>().data(); };
static_assert(kHasData<Access<int>&> && !kHasData<Access<int>>, "no address from a temporary");
static_assert(!std::is_copy_constructible_v<Access<int>>);
static_assert(std::is_same_v<decltype(SharedTensor<int>().read(host())), Access<const int>>);

TEST(Shape, HasAnyRank) {
  EXPECT_EQ(Shape().size(), 1);
  EXPECT_EQ(Shape({3, 0}).size(), 0);
  const Shape deep{2, 1, 2, 1, 2, 1, 2, 1, std::size_t{3}};
  EXPECT_EQ(deep.rank(), 9);
  EXPECT_EQ(deep.with_rows(1).size(), 24);
  EXPECT_EQ(to_string(Shape{std::int64_t{1} << 40, 2}), "[1099511627776, 2]");
  EXPECT_NE(Shape({2}), Shape({2, 0}));
}

TEST(Shape, RefusesNegativeAndOverflowingExtents) {
  const std::int64_t huge = std::int64_t{1} << 62;
  EXPECT_FERRY_ERROR(Shape({2, -1}), kInvalidShape, "[2, -1]");
  EXPECT_FERRY_ERROR(Shape({huge, 2}), kInvalidShape, "overflows");
  EXPECT_FERRY_ERROR(Shape({0, huge, huge}), kInvalidShape, "overflows");
  EXPECT_FERRY_ERROR(Shape({SIZE_MAX}), kInvalidShape, "negative");
  EXPECT_FERRY_ERROR(SharedTensor<int>({huge}), kInvalidShape, "bytes");
  EXPECT_FERRY_ERROR(Shape({1})[1], kInvalidShape, "axis 1");
}

TEST(SharedTensor, HasNoMemoryUntilItIsWritten) {
  const Device device = sim::new_device();
  const SharedTensor<float> x({1 << 20, 1 << 20}, "huge");
  EXPECT_EQ(x.size_bytes(), std::size_t{4} << 40);
  EXPECT_FERRY_ERROR(x.read(device), kUninitialized, "tensor 'huge' on " + device.name());
  EXPECT_EQ(sim::calls(device, sim::Call::kAllocate), 0);
  EXPECT_FERRY_ERROR(x.write_only(device), kOutOfMemory, "'huge'");
}

TEST(SharedTensor, RefusesBadSlices) {
  const SharedTensor<int> x({4, 2}, "x");
  EXPECT_FERRY_ERROR(x.slice(-1, 2), kInvalidShape, "[-1, 2)");
  EXPECT_FERRY_ERROR(x.slice(3, 2), kInvalidShape, "'x'");
  EXPECT_FERRY_ERROR(x.slice(0, 5), kInvalidShape, "[4, 2]");
  EXPECT_FERRY_ERROR(SharedTensor<int>({}).slice(0, 0), kInvalidShape, "[]");
  EXPECT_EQ(x.slice(4, 4).shape(), Shape({0, 2}));
  EXPECT_EQ(SharedTensor<int>({4, 0}).slice(1, 3).shape(), Shape({2, 0}));
}

TEST(SharedTensor, ReshapeAndResizeChangeOneHandle) {
  const auto x = tensor_of(ramp(6), "x");
  auto y = x;
  y.reshape({3, 2});
  EXPECT_EQ(x.shape(), Shape({6}));
  EXPECT_EQ(contents(y.slice(1, 3).slice(1, 2)), ramp(2, 4));
  EXPECT_FERRY_ERROR(y.reshape({4}), kInvalidShape, "[3, 2]");
  y.resize({6});
  EXPECT_EQ(y.name(), "x");
  EXPECT_FERRY_ERROR(contents(y), kUninitialized, "");
  EXPECT_EQ(contents(x), ramp(6));
}

TEST(SharedTensor, IsEmptyOnceMovedFrom) {
  auto x = tensor_of(ramp(3));
  const auto y = std::move(x);
  EXPECT_EQ(contents(x), Ints{});  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(contents(y), ramp(3));
}

TEST(SharedTensor, CloneKeepsGapsUninitialised) {
  const SharedTensor<int> x({4});
  assign(x.slice(0, 2), {1, 2});
  EXPECT_EQ(contents(x.clone().slice(0, 2)), (Ints{1, 2}));
  EXPECT_FERRY_ERROR(contents(x.clone()), kUninitialized, "[8, 16)");
}

TEST(SharedTensor, HoldsAnyTriviallyCopyableTypeAligned) {
  struct alignas(64) Particle {
    char tag;
  };
  const auto x = tensor_of<Particle>({{'a'}, {'b'}});
  EXPECT_EQ(to_string(x.dtype()), "opaque512");
  const auto access = x.slice(1, 2).read(host());
  EXPECT_EQ(access.span()[0].tag, 'b');
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(access.data()) % 64, 0);
}

TEST(AnyTensor, AliasesATypedTensor) {
  const AnyTensor any = tensor_of(ramp(4));
  EXPECT_EQ(any.dtype(), DType::kInt32);
  EXPECT_EQ(contents(any.slice(1, 3).as<int>()), ramp(2, 1));
  EXPECT_FERRY_ERROR(any.as<float>(), kInvalidArgument, "float32");
  const auto bytes = any.read(host());
  EXPECT_EQ(bytes.size(), 16);
  EXPECT_EQ(AnyTensor(DType::kFloat64, {2, 3}).size_bytes(), 48);
}

TEST(Access, GivesOnlyWhatItsDeviceHas) {
  const auto x = tensor_of(ramp(4));
  const auto on_sim = x.slice(1, 2).read(open("sim:0"));
  EXPECT_EQ(on_sim.memory<sim::Memory>().data() + on_sim.offset(),
            reinterpret_cast<const std::byte*>(on_sim.data()));
  EXPECT_EQ(on_sim.offset(), 4);
  EXPECT_FERRY_ERROR(on_sim.span(), kInvalidArgument, "sim:0");
  EXPECT_FERRY_ERROR(on_sim.memory<native::FlatBox>(), kInvalidArgument, "sim::Memory");
  const auto opaque = x.read(fake_device({.addresses = false}));
  EXPECT_FERRY_ERROR(opaque.data(), kUnsupported, "no address");
}

TEST(Access, OutlivesEveryHandle) {
  Access<int> access;
  {
    const Stream stream = sim::new_device().new_stream();
    access = tensor_of(ramp(4)).read_write(stream);
    stream.synchronize();
  }
  EXPECT_EQ(access.data()[3], 3);
  access.release();
  EXPECT_EQ(access.data(), nullptr);
}

// Made before anything of Ferry's, so destroyed after all of it.
struct LastWords {
  ~LastWords() {
    if (tensor.size() != 0) std::_Exit(contents(tensor) == Ints(4, 7) ? 42 : 1);
  }
  SharedTensor<int> tensor;
} last_words;

TEST(SharedTensorDeathTest, OutlivesMain) {
  const auto program = [] {
    last_words.tensor.resize({4});
    static const Stream stream = open("sim:0").new_stream();
    static const auto dies_first = tensor_of(ramp(4));
    delay(stream);
    add_on(stream, dies_first, 1);
    fill_on(stream, last_words.tensor, 7);
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace ferry::testing
