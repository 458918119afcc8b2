// Tensors that wrap the same memory.
#include <random>
#include <thread>

#include "tests/support/count_allocations.h"
#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

class Aliases : public ::testing::Test {
 protected:
  SharedTensor<int> wrap(std::size_t begin = 0, std::size_t end = 8) {
    return borrow(std::span(memory).subspan(begin, end - begin));
  }

  Ints memory = Ints(8, 1);
  const Device device = sim::new_device();
};

TEST_F(Aliases, UpdatesThroughEachAddUp) {
  const auto a = wrap(0, 6);
  const auto b = wrap(2, 8);
  add_on(device, a, 10);
  add_on(sim::new_device(), b, 100);
  a.write_back();
  b.write_back();
  EXPECT_EQ(memory, (Ints{11, 11, 111, 111, 111, 111, 101, 101}));
}

TEST_F(Aliases, OverlapAsTheirMemoryDoes) {
  const auto a = wrap(0, 6);
  const auto b = wrap(4, 8);
  EXPECT_TRUE(a.overlaps(b));
  EXPECT_FALSE(a.slice(0, 4).overlaps(b));
  EXPECT_FALSE(a.overlaps(a.clone()));
}

TEST_F(Aliases, ANewWrapSeesWhatIsNotYetWrittenBack) {
  const auto a = wrap();
  add_on(device, a, 1);
  EXPECT_EQ(contents(wrap()), Ints(8, 2));
  const Stream worker = host().new_stream();
  delay(worker);
  add_on(worker, a, 1);
  EXPECT_EQ(contents(borrow(std::span(std::as_const(memory)))), Ints(8, 3));
}

TEST_F(Aliases, AWriteOutdatesTheOthersCopies) {
  const auto constant = borrow(std::span(std::as_const(memory)));
  touch(constant, device);
  fill_on(host(), wrap(0, 4), 5);
  EXPECT_FALSE(constant.is_current(device));
  const SharedTensor<int> seen({8});
  seen.copy_from(device, constant);
  EXPECT_EQ(contents(seen), (Ints{5, 5, 5, 5, 1, 1, 1, 1}));
}

TEST_F(Aliases, AWriteWaitsForTheOthersUpload) {
  const auto a = wrap();
  const auto b = wrap();
  const Stream stream = device.new_stream();
  Ints seen(8);
  delay(stream);
  {
    const auto in = a.read(stream);
    stream.enqueue([&, data = in.data()] { std::copy_n(data, 8, seen.begin()); });
  }
  fill_on(host(), b, 9);
  stream.synchronize();
  EXPECT_EQ(seen, Ints(8, 1));
}

TEST_F(Aliases, WorkInPlaceThroughTwoWrapsIsAllowed) {
  const auto a = wrap();
  const auto b = wrap();
  const Stream stream = device.new_stream();
  for (int round = 0; round < 5; ++round) {
    const auto [out, in] = acquire(stream, write_only(b), read(a));
    stream.enqueue([in = in.data(), out = out.data()] {
      std::transform(in, in + 8, out, [](int value) { return 2 * value; });
    });
  }
  const auto first = a.read_write(host());
  const auto second = b.read_write(host());
  EXPECT_EQ(first.data()[7], 32);
  EXPECT_EQ(first.data(), second.data());
}

TEST_F(Aliases, OneCanBeCopiedToAnother) {
  memory = ramp(8);
  const auto a = wrap(0, 6);
  const auto b = wrap(2, 8);
  for (int round = 0; round < 2; ++round) a.copy_from(device, b);
  a.write_back();
  EXPECT_EQ(memory, (Ints{4, 5, 6, 7, 6, 7, 6, 7}));
}

TEST_F(Aliases, AnAccessThatWouldMissAnOpenWriteIsRefused) {
  const auto a = wrap(0, 6);
  const auto b = wrap(4, 8);
  EXPECT_FERRY_ERROR(acquire(device, read_write(a), read_write(b)), kAccessConflict,
                     "also wrapped");
  const auto writing = a.read_write(device);
  EXPECT_FERRY_ERROR(b.read(host()), kAccessConflict, "which an open guard writes");
  EXPECT_FERRY_ERROR(b.clone(), kAccessConflict, "also wrapped");
  EXPECT_EQ(contents(b.slice(2, 4)), Ints(2, 1));
}

TEST_F(Aliases, AGuardCanLendItsMemoryToAnotherWrap) {
  const auto a = wrap();
  add_on(device, a, 1);
  {
    const auto lender = a.write_only(host());
    std::ranges::fill(lender.span(), 5);
    const auto b = borrow(lender.span());
    add_on(device, b, 1);
    b.write_back();
  }
  EXPECT_EQ(contents(a), Ints(8, 6));
}

TEST_F(Aliases, WhatTheBorrowerWroteOutlastsTheLendersGuard) {
  const auto a = wrap();
  auto lender = a.read_write(host());
  const auto b = borrow(lender.span().subspan(4));
  add_on(device, b, 10);
  lender.data()[0] = 5;
  lender.release();
  EXPECT_EQ(contents(a), (Ints{5, 1, 1, 1, 11, 11, 11, 11}));
  EXPECT_EQ(contents(b), Ints(4, 11));
}

TEST_F(Aliases, AReaderWaitsForBothOfTwoWritersInTheMemory) {
  const std::array wraps{wrap(), wrap()};
  const Stream slow = host().new_stream();
  for (int value = 2; const auto& reader : wraps) {
    {
      const auto last_to_end = wraps[1].read_write(host().new_stream());
      const auto out = wraps[0].read_write(slow);
      delay(slow);
      slow.enqueue([data = out.data(), value] { *data = value; });
    }
    EXPECT_EQ(contents(reader).front(), value++);
  }
}

TEST_F(Aliases, InterleavedColumnsAreNotAliases) {
  const auto column = [&](int which) {
    return wrap_strided(host(), {&memory[which], dtype_of<int>, {4}},
                        std::array<std::int64_t, 1>{2})
        .as<int>();
  };
  const auto even = column(0);
  const auto odd = column(1);
  EXPECT_NO_THROW(static_cast<void>(acquire(device, read_write(even), read_write(odd))));
}

TEST_F(Aliases, EachWrappedColumnTakesRoomOnlyForItself) {
  constexpr std::int64_t kSide = 256;
  Ints matrix(kSide * kSide);
  std::vector<AnyView> columns;
  for (int j = 0; j < kSide; ++j) {
    columns.push_back(wrap_strided(host(), {&matrix[j], dtype_of<int>, {kSide}}, {&kSide, 1}));
    touch(columns.back(), device);
  }
  EXPECT_EQ(device.stats().allocated_bytes, sizeof(int) * matrix.size());
}

TEST_F(Aliases, AWriteThatGoesWithItsTensorLeavesTheMemoryAsItWas) {
  const auto a = wrap();
  add_on(device, wrap(), 1);
  EXPECT_EQ(contents(a.slice(0, 1)), Ints{1});
  EXPECT_EQ(contents(a), Ints(8, 1));
  touch(a, host());
  fail_allocation(1);
  touch(a, host());
  EXPECT_EQ(fail_allocation(0), 1) << "alone again, it takes the hot path";
}

TEST_F(Aliases, ThreadsMayShareTheMemoryOnTheHost) {
  {
    std::vector<std::jthread> threads(4);
    for (int i = 0; i < 4; ++i) {
      threads[i] = std::jthread([&, i] {
        for (int round = 0; round < 300; ++round) {
          const auto mine = wrap();
          for (int step = 0; step < 3; ++step) {
            const auto all = mine.read_write(host());
            ++all.data()[i];
          }
        }
      });
    }
  }
  EXPECT_EQ(memory, (Ints{901, 901, 901, 901, 1, 1, 1, 1}));
}

TEST_F(Aliases, AGraphInPartsUploadsNothingThatAnotherWrapIsWriting) {
  constexpr int kCount = 1 << 14, kPairs = 40, kAll = kPairs * kCount;
  memory.resize(kAll, 1);
  const auto a = wrap(0, kAll), b = wrap(0, kAll);
  const SharedTensor<int> seen({kCount});
  device.set_memory_budget(16 * sizeof(int) * kCount);
  const Graph graph = Graph::capture(device, [&] {
    // Overlapping slices share a block, and the guard below is on only the first of each pair.
    for (int i = 0; i < kAll; i += kCount) {
      seen.slice(0, kCount - 64).copy_from(device, a.slice(i, i + kCount - 64));
      seen.slice(64, kCount).copy_from(device, a.slice(i + 64, i + kCount));
    }
  });
  {
    const auto writing =
        b.reshaped({kPairs, kCount}).block({{0, kPairs}, {0, 1}}).read_write(host());
    const Meter meter(device);
    EXPECT_FERRY_ERROR(graph.launch(device), kAccessConflict, "also wrapped");
    EXPECT_EQ(meter.bytes_in(), 0);
    for (int i = 0; i < kPairs; ++i) writing.data()[i * writing.stride(0)] = 7;
  }
  graph.launch(device);
  EXPECT_EQ(contents(seen).front(), 7);
}

/// Calls `during_merge` from within its first copy from itself.
struct MergingDevice : FakeDevice {
  MergingDevice() : FakeDevice({}) {}

  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override {
    if (&other == this && !regions.empty() && during_merge) std::exchange(during_merge, nullptr)();
    return FakeDevice::sync_out(source, other, target, regions, stream);
  }

  std::function<void()> during_merge;
};

TEST_F(Aliases, AWriteThroughANewWrapOutlastsAMergeOfTheOldBytes) {
  // The tensor is so large that its first, small access gets a window.
  constexpr int kCount = 1 << 22, kWindow = 1 << 14;
  memory.resize(kCount, 1);
  const auto backend = std::make_shared<MergingDevice>();
  const Device merging = make_device(backend);
  const auto a = wrap(0, kCount);
  touch(a.slice(0, kWindow), merging);
  merging.synchronize();
  std::future<void> write;
  backend->during_merge = [&] {
    write = std::async(std::launch::async, [&] { fill_on(host(), wrap(0, kWindow), 7); });
    write.wait_for(std::chrono::milliseconds(100));  // It ends sooner only if it does not wait.
  };
  touch(a.slice(kWindow, kCount), merging);
  ASSERT_TRUE(write.valid());
  write.get();
  EXPECT_FALSE(a.slice(0, kWindow).is_current(merging));
  EXPECT_TRUE(contents(a.slice(0, kWindow)) == Ints(kWindow, 7));
}

// If each looked at all the others, this would outlast the test's time limit.
TEST_F(Aliases, ThereMayBeManyThatAreOnlyRead) {
  std::vector<SharedTensor<int>> all(50'000);
  std::ranges::generate(all, [&] { return wrap(); });
  add_on(device, all[7], 1);
  for (const auto& one : all) ASSERT_EQ(contents(one).back(), 2);
}

/// Random wraps of one buffer and random calls through them, against a plain array.
class AliasModel {
 public:
  explicit AliasModel(unsigned seed) : random_(seed) {
    const Device tight = sim::new_device({.seed = seed, .pins = seed % 2 == 0});
    tight.set_memory_budget(2 * sizeof(int) * kCount);
    const Device roomy = sim::new_device({.seed = seed});
    streams_ = {host(), host().new_stream(), tight, tight.new_stream(), roomy};
    std::generate_n(std::back_inserter(parts_), 4, [&] { return new_wrap(); });
  }

  void step() {
    Part& whole = parts_[below(parts_.size())];
    const int begin = below(whole.tensor.size());
    const int end = begin + 1 + below(whole.tensor.size() - begin);
    const SharedTensor<int> tensor = whole.tensor.slice(begin, end);
    const std::span<int> values = std::span(expected_).subspan(whole.first + begin, end - begin);
    const Ints before(values.begin(), values.end());
    const Stream& stream = streams_[below(streams_.size())];
    switch (below(9)) {
      case 0:
        std::ranges::fill(values, below(1000));
        return fill_on(stream, tensor, values.front());
      case 1:
        for (int& value : values) ++value;
        return add_on(stream, tensor, 1);
      case 2:
        std::iota(values.begin(), values.end(), below(1000));
        return tensor.copy_from(stream, tensor_of(ramp(values.size(), values.front())));
      case 3:
        return tensor.prefetch(stream);
      case 4:
        return tensor.drop(stream.device());
      case 5:
        EXPECT_EQ(contents(tensor.clone()), before);
        return;
      case 6:
        whole.tensor.write_back();
        whole = new_wrap();
        return;
      default:
        const auto in = tensor.read(stream);
        stream.enqueue(
            [before, data = in.data()] { EXPECT_EQ(Ints(data, data + before.size()), before); });
    }
  }

  void finish() {
    for (const Part& part : parts_) part.tensor.write_back();
    for (const Stream& stream : streams_) stream.synchronize();
    EXPECT_EQ(memory_, expected_);
  }

 private:
  static constexpr int kCount = 256;

  struct Part {
    SharedTensor<int> tensor;
    int first;
  };

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  Part new_wrap() {
    const int first = below(kCount / 2);
    return {borrow(std::span(memory_).subspan(first, 1 + below(kCount - first))), first};
  }

  std::mt19937 random_;
  Ints memory_ = ramp(kCount);
  Ints expected_ = memory_;
  std::vector<Stream> streams_;
  std::vector<Part> parts_;
};

TEST(ManyAliases, RandomCallsSeeOneBuffer) {
  for (unsigned seed = 1; seed <= 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    AliasModel model(seed);
    for (int step = 0; step < 200 && !HasFailure(); ++step) model.step();
    model.finish();
  }
}

}  // namespace
}  // namespace ferry::testing
