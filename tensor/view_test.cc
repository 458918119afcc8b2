// Views: their geometry, what they move, and what they wait for.
#include <thread>

#include "tests/support/count_allocations.h"
#include "tests/support/fake_backend.h"
#include "tests/support/views.h"

namespace ferry::testing {
namespace {

using sim::Call;

static_assert(!std::is_constructible_v<AnyTensor, AnyView> &&
                  !std::is_constructible_v<AnyTensor, TensorView<int>> &&
                  !std::is_constructible_v<SharedTensor<int>, TensorView<int>>,
              "a view never passes for a tensor");

TEST(ViewShape, BlocksPermutesAndReshapes) {
  const auto a = counting({2, 3, 4});
  EXPECT_EQ(contents(a.block({{1, 2}, {0, 2}, {1, std::size_t{3}}})), (Ints{13, 14, 17, 18}));
  EXPECT_EQ(a.block({{0, 1}}).shape(), Shape({1, 3, 4}));
  EXPECT_EQ(a.block({}).shape(), a.shape());
  const TensorView<int> turned = a.permute({2, 0, 1});
  EXPECT_EQ(turned.shape(), Shape({4, 2, 3}));
  EXPECT_EQ(contents(turned.block({{1, 3}, {1, 2}, {1, 3}})), (Ints{17, 21, 18, 22}));
  EXPECT_EQ(contents(turned.reshaped({2, 2, 6, 1}).block({{1, 2}, {0, 1}, {4, 6}})),
            (Ints{18, 22}));
  EXPECT_EQ(contents(a.reshaped({6, 4}).block({{2, 4}, {3, 4}})), (Ints{11, 15}));
  EXPECT_TRUE(turned.permute({1, 2, 0}).aliases(a));
  EXPECT_FALSE(turned.aliases(a));
}

TEST(ViewShape, HasAnyRank) {
  const auto a = counting({3, 3, 3, 3, 3, 3, 3, 3});
  const std::vector<Interval> box(8, {1, 3});
  const TensorView<int> corner = a.block(box).permute({7, 6, 5, 4, 3, 2, 1, 0});
  const Device device = sim::new_device({.max_delay = {}});
  device.set_memory_budget(1024);
  add_on(device, corner, 1);
  EXPECT_EQ(device.stats().bytes_in, 1024);
  EXPECT_EQ(contents(corner).at(1), 3280 + 2187 + 1);
  EXPECT_EQ(contents(TensorView<int>(counting({}))), Ints{0});
}

TEST(ViewShape, SaysWhichAxisIsWrong) {
  const SharedTensor<int> a({4, 6}, "a");
  EXPECT_FERRY_ERROR(a.block({{0, 4}, {2, 7}}), kInvalidShape, "[2, 7) on axis 1");
  EXPECT_FERRY_ERROR(a.block({{-1, 4}}), kInvalidShape, "axis 0");
  EXPECT_FERRY_ERROR(a.block({{3, 2}}), kInvalidShape, "'a'");
  EXPECT_FERRY_ERROR(a.block({{0, 1}, {0, 1}, {0, 1}}), kInvalidShape, "axis 2");
  EXPECT_FERRY_ERROR(a.permute({1, 1}), kInvalidShape, "axis 1 is named twice");
  EXPECT_FERRY_ERROR(a.permute({0, -1}), kInvalidShape, "no axis -1");
  EXPECT_FERRY_ERROR(a.permute({0}), kInvalidShape, "2 axes");
  EXPECT_FERRY_ERROR(a.reshaped({5}), kInvalidShape, "sizes differ");
  EXPECT_FERRY_ERROR(a.block({{0, 2}, {0, 3}}).reshaped({6}), kInvalidShape, "axis 0");
  const auto access = a.write_only(host());
  EXPECT_FERRY_ERROR(access.stride(2), kInvalidShape, "axis 2");
}

TEST(ViewShape, MayBeEmptyOrMovedFrom) {
  const SharedTensor<int> a({4, 6});
  TensorView<int> none = a.block({{1, 3}, {6, 6}});
  EXPECT_EQ(contents(none), Ints{});
  none.copy_from(host(), none.permute({1, 0}).reshaped({2, 0}));
  TensorView<int> tile = a.block({{0, 2}, {0, 2}});
  none = std::move(tile);
  EXPECT_EQ(tile.block({}).shape(), Shape({0}));  // NOLINT(bugprone-use-after-move)
  EXPECT_TRUE(a.devices().empty());
}

TEST(StridedView, NeverPassesForDense) {
  const auto a = counting({4, 6});
  const TensorView<int> tile = a.block({{0, 2}, {0, 2}});
  const auto access = tile.read(host());
  EXPECT_FERRY_ERROR(access.span(), kInvalidArgument, "stride()");
  EXPECT_FERRY_ERROR(AnyRequest(read(tile)).tensor(), kInvalidShape, "strided");
  EXPECT_FERRY_ERROR(SharedTensor<int>::from_dense(a.permute({1, 0})), kInvalidShape, "not dense");
  EXPECT_EQ(contents(SharedTensor<int>::from_dense(a.block({{1, 2}, {1, 3}}))), (Ints{7, 8}));

  const Device device = fake_device();
  const Kernel add = device.compile("source").kernel("add");
  EXPECT_FERRY_ERROR(launch(device, add, {1, 2}, read_write(a.block({{2, 4}, {0, 1}})), 1),
                     kInvalidArgument, "argument 1 is a view that is not dense");
  // The kernel takes the low half of the one stride for its amount.
  launch(device, add, {1, 1}, read_write(a.block({{2, 4}, {1, 2}}).reshaped({2})).with_strides());
  EXPECT_EQ(contents(a).at(13), 13 + 6);
}

/// With pitched copies and without.
class Boxes : public ::testing::TestWithParam<bool> {
 protected:
  Device new_device() { return sim::new_device({.max_delay = {}, .pitched = GetParam()}); }

  const Device device = new_device();
  const SharedTensor<int> a = counting({64, 48}, "a");
};
INSTANTIATE_TEST_SUITE_P(, Boxes, ::testing::Bool());

TEST_P(Boxes, MoveOnlyTheirStaleElementsInOneCall) {
  touch(a.block({{8, 16}, {8, 16}}), device);
  EXPECT_EQ(device.stats().bytes_in, 64 * 4);
  touch(a.block({{7, 17}, {7, 17}}).permute({1, 0}), device);
  EXPECT_EQ(device.stats().bytes_in, 100 * 4);
  EXPECT_EQ(sim::calls(device, Call::kCopy), 2);
  EXPECT_TRUE(a.block({{9, 17}, {7, 9}}).is_current(device));
  EXPECT_FALSE(a.slice(9, 10).is_current(device));
}

TEST_P(Boxes, AStencilMovesOnlyItsHalos) {
  const std::array devices{device, new_device(), new_device(), new_device()};
  const auto tile = [&](int i, int halo) {
    const int row = i / 2 * 32;
    const int column = i % 2 * 24;
    return a.block({{std::max(0, row - halo), std::min(64, row + 32 + halo)},
                    {std::max(0, column - halo), std::min(48, column + 24 + halo)}});
  };
  // Each has room for its tile and halo, and little more.
  for (const Device& each : devices) each.set_memory_budget(4096);
  for (int step = 0; step < 4; ++step) {
    const Meter meter(device);
    for (int i = 0; i < 4; ++i) touch(tile(i, 1), devices[i]);
    for (int i = 0; i < 4; ++i) add_on(devices[i], tile(i, 0), 1);
    EXPECT_EQ(meter.bytes_in(), step == 0 ? 33 * 25 * 4 : (32 + 24 + 1) * 4);
  }
  EXPECT_EQ(contents(a), ramp(a.size(), 4));
}

TEST_P(Boxes, OfOtherShapesStayCoherentInCompactMemory) {
  device.set_memory_budget(4096);
  const TensorView<int> first = a.block({{0, 64}, {5, 15}});
  const TensorView<int> second =
      a.reshaped({3072}).slice(3, 3003).reshaped({60, 50}).block({{0, 60}, {1, 6}});
  add_on(device, first, 10000);
  add_on(device, second, 20000);
  EXPECT_EQ(device.stats().evicted_bytes, 0);
  Ints expected = ramp(a.size());
  for (int& value : expected) {
    const int i = value;
    value += i % 48 >= 5 && i % 48 < 15 ? 10000 : 0;
    value += i > 3 && i < 3003 && (i - 4) % 50 < 5 ? 20000 : 0;
  }
  EXPECT_EQ(contents(a), expected);
}

TEST_P(Boxes, PrefetchAndDiscardTakeOnlyTheirOwn) {
  const TensorView<int> column = a.block({{0, 64}, {3, 4}});
  column.prefetch(device);
  EXPECT_EQ(device.stats().bytes_in, 64 * 4);
  column.discard();
  EXPECT_FERRY_ERROR(column.read(device), kUninitialized, "[12, 16) x 64 every 192");
  EXPECT_EQ(contents(a.block({{0, 2}, {4, 5}})), (Ints{4, 52}));
}

TEST_P(Boxes, ThatShareNoElementNeverConflictOrWait) {
  const TensorView<int> left = a.block({{0, 64}, {0, 24}});
  const TensorView<int> right = a.block({{0, 64}, {24, 48}});
  const Stream slow = device.new_stream();
  const Hold hold(slow);
  add_on(slow, left, 1);
  const auto held = left.read_write(slow);
  add_on(device, right, 1);
  EXPECT_EQ(contents(right).at(24), 48 + 24 + 1);
  EXPECT_FALSE(left.overlaps(right));
  EXPECT_FERRY_ERROR(a.block({{5, 7}, {23, 25}}).read(host()), kAccessConflict, "x 64 every 192");
}

TEST_P(Boxes, ThatOverlapInOneRequestShareMemory) {
  device.set_memory_budget(1024);
  const auto [in, out] =
      acquire(device, read(a.block({{4, 12}, {4, 12}})), read_write(a.block({{5, 13}, {3, 11}})));
  EXPECT_EQ(in.stride(0), 9);
  EXPECT_EQ(out.data() - in.data(), 9 - 1);
}

TEST_P(Boxes, ReadsThatCrossStayApart) {
  device.set_memory_budget(1024);
  const auto [row, column] = acquire(device, read(a.slice(7, 8)), read(a.block({{0, 64}, {7, 8}})));
  device.synchronize();
  EXPECT_EQ(row.data()[7], column.data()[7 * column.stride(0)]);
  EXPECT_EQ(device.stats().bytes_in, (48 + 64 - 1) * 4);
}

TEST_P(Boxes, AnOperandInTheCornerBetweenTwoOthersStaysApart) {
  device.set_memory_budget(768);
  const auto [top, side, corner] =
      acquire(device, read_write(a.block({{0, 1}, {0, 8}})), read_write(a.block({{0, 8}, {0, 1}})),
              read_write(a.block({{7, 64}, {7, 8}})));
  EXPECT_EQ(top.data(), side.data());
  EXPECT_EQ(corner.stride(0), 1);
}

TEST_P(Boxes, AWriteThatCrossesAReadSaysWhyItNeedsSoMuchRoom) {
  device.set_memory_budget(1024);
  EXPECT_FERRY_ERROR(acquire(device, read(a.slice(7, 8)), read_write(a.block({{0, 64}, {7, 8}}))),
                     kOutOfMemory, "with the operands that it overlaps");
}

TEST_P(Boxes, CopyBetweenAnyTwoPlaces) {
  const std::vector<Stream> places{host(), host().new_stream(), device, new_device(),
                                   fake_device({.reaches_itself = false})};
  for (const Stream& from : places) {
    for (const Stream& to : places) {
      const auto source = counting({5, 7});
      const auto target = counting({9, 8});
      source.read_write(from).release();
      target.block({{1, 4}, {2, 4}}).copy_from(to, source.block({{2, 5}, {3, 5}}));
      target.block({{5, 7}, {0, 3}}).copy_from(to, source.block({{0, 3}, {0, 2}}).permute({1, 0}));
      EXPECT_TRUE(target.block({{5, 7}, {0, 3}}).is_current(to.device()));
      EXPECT_EQ(contents(target.block({{1, 4}, {1, 4}})),
                (Ints{9, 17, 18, 17, 24, 25, 25, 31, 32}));
      EXPECT_EQ(contents(target.block({{5, 7}, {0, 4}})), (Ints{0, 7, 14, 43, 1, 8, 15, 51}));
    }
  }
}

TEST_P(Boxes, ACopyFromAfarTakesNoMemoryForItsSource) {
  const SharedTensor<int> packed({16, 4});
  packed.copy_from(device, a.block({{8, 24}, {8, 12}}));
  EXPECT_EQ(device.stats().allocated_bytes, 256);
  EXPECT_EQ(sim::calls(device, Call::kCopy), 1);
  EXPECT_EQ(contents(packed), contents(a.block({{8, 24}, {8, 12}})));
}

TEST_P(Boxes, AnOverlappingCopyReadsFirst) {
  const TensorView<int> square = a.block({{0, 3}, {0, 3}});
  square.copy_from(device, square.permute({1, 0}));
  square.copy_from(device, square);
  EXPECT_EQ(contents(square), (Ints{0, 48, 96, 1, 49, 97, 2, 50, 98}));
}

TEST_P(Boxes, ARefusedCopyLosesNothing) {
  const auto b = counting({64, 48});
  add_on(device, a, 1);
  EXPECT_FERRY_ERROR(a.copy_from(device, b.permute({1, 0})), kInvalidShape, "[48, 64]");
  EXPECT_FERRY_ERROR(a.copy_from(device, SharedTensor<float>(a.shape())), kInvalidArgument,
                     "float32");
  EXPECT_FERRY_ERROR(a.copy_from(device, SharedTensor<int>(a.shape())), kUninitialized, "");
  sim::fail_nth(device, 1, Call::kCopy);
  EXPECT_FERRY_ERROR(a.copy_from(device, b), kDevice, "cannot copy to");
  EXPECT_EQ(contents(a), ramp(a.size(), 1));
}

TEST(CopyFrom, ThatIsRefusedWhileStagingLosesNothing) {
  const Device device = sim::new_device({.pins = true});
  const SharedTensor<int> to({1 << 14});
  Ints mine(to.size());
  fill_on(device, to, 7);
  sim::fail_nth(device, 1, Call::kCopy);
  EXPECT_FERRY_ERROR(to.copy_from(device, borrow(std::span(mine))), kDevice, "simulated failure");
  EXPECT_EQ(contents(to), Ints(to.size(), 7));
}

TEST(CopyFrom, TakesAnyType) {
  using Rgb = std::array<char, 3>;
  const auto pixels = tensor_of<Rgb>({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}, {10, 11, 12}});
  const AnyTensor turned(pixels.dtype(), {2, 2});
  turned.copy_from(open("sim:0"), pixels.reshaped({2, 2}).permute({1, 0}));
  EXPECT_EQ(contents(turned.as<Rgb>()).at(1), (Rgb{7, 8, 9}));
}

TEST(CopyFrom, InOppositeDirectionsDoesNotDeadlock) {
  const Device device = sim::new_device({.max_delay = {}});
  const auto a = tensor_of(Ints(4, 7));
  const auto b = tensor_of(Ints(4, 7));
  const auto work = [&](const Device& on, const SharedTensor<int>& to,
                        const SharedTensor<int>& from) {
    for (int i = 0; i < 1000; ++i) to.copy_from(on, from);
  };
  {
    const std::jthread one(work, device, a, b);
    work(host(), b, a);
  }
  EXPECT_EQ(contents(a), Ints(4, 7));
}

TEST(StridedMemory, IsUsedInPlaceAndItsGapsAreLeftAlone) {
  Ints mine = ramp(24);
  const auto wrap = [&](const std::vector<std::int64_t>& strides) {
    return wrap_strided(host(), {&mine[1], DType::kInt32, {2, 3}}, strides).as<int>();
  };
  const TensorView<int> view = wrap({2, 8});
  add_on(open("sim:0"), view, 100);
  mine[2] = -1;
  view.write_back();
  EXPECT_EQ(Ints(mine.begin(), mine.begin() + 5), (Ints{0, 101, -1, 103, 4}));
  EXPECT_EQ(contents(view), (Ints{101, 109, 117, 103, 111, 119}));
  EXPECT_FERRY_ERROR(wrap({2, 2}), kInvalidShape, "stride 2");
  EXPECT_FERRY_ERROR(wrap({-1, 4}), kInvalidShape, "axis 0");
  EXPECT_FERRY_ERROR(wrap({1, INT64_MAX}), kInvalidShape, "overflow");
}

TEST(BoxCost, DoesNotGrowWithTheRows) {
  const auto cost = [](std::int64_t rows) {
    const Device device = sim::new_device({.max_delay = {}});
    const SharedTensor<char> a({rows, 512});
    a.write_only(host()).release();
    const auto round = [&] {
      a.block({{0, rows}, {1, 3}}).read_write(device).release();
      a.block({{1, rows - 1}, {2, 5}}).read_write(host()).release();
    };
    round();
    const std::int64_t before = live_heap_bytes();
    const std::uint64_t calls = allocations();
    round();
    return std::pair(allocations() - calls, live_heap_bytes() - before);
  };
  const auto [calls, bytes] = cost(16384);
  EXPECT_LE(calls, cost(16).first + 20);
  EXPECT_LT(bytes, 16384);
}

TEST(BoxCost, CurrentBoxesNeedNoAllocationAndNoCall) {
  const Device device = sim::new_device();
  const auto a = counting({64, 48});
  const auto round = [&] {
    touch(a.block({{0, 64}, {0, 9}}), device);
    a.block({{3, 60}, {9, 20}}).read_write(device).release();
  };
  round();
  round();
  const std::uint64_t calls = sim::calls(device);
  const std::uint64_t before = allocations();
  round();
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(sim::calls(device), calls);
}

}  // namespace
}  // namespace ferry::testing
