// Sizes that only a real card reaches.
#include <cmath>

#include "ferry/interop/files.h"
#include "ferry/ops/ops.h"
#include "tests/support/files.h"
#include "tests/support/on_gpu.h"

namespace ferry::testing {
namespace {

class Limits : public OnGpu {
 protected:
  void TearDown() override {
    gpu.release_cached_memory();
    host().release_cached_memory();
  }
};

TEST_F(Limits, ATensorAbove4GiBMovesSlicesSavesAndComputes) {
  if (std::min(gpu.hardware().memory_bytes, host().hardware().memory_bytes) < std::uint64_t{32}
                                                                                  << 30) {
    GTEST_SKIP() << "needs 32 GiB on the card and on the host";
  }
  // More than 2^31 elements too.
  constexpr std::int64_t kRows = (1 << 21) + 1;
  constexpr std::int64_t kColumns = 1025;
  const SharedTensor<float> x({kRows, kColumns});
  const auto last = [](const AnyTensor& all) { return all.slice(kRows - 1, kRows).as<float>(); };
  ops::assign(stream, x, ops::column());
  ops::scal(host(), 2, last(x));
  // Fragments that lie further apart than 32 bits can count.
  for (int round = 0; round < 3; ++round) {
    for (std::int64_t row = 0; row < kRows - 1; row += kRows / 7)
      ops::assign(host(), x.slice(row, row + 1), -1.0 - round);
    const SharedTensor<float> least({});
    ops::max(stream, -ops::Expr(x), least);
    EXPECT_EQ(contents(least).at(0), 1 + round);
  }
  const SharedTensor<std::int64_t> place({});
  ops::argmax(stream, x, place);
  EXPECT_EQ(contents(place).at(0), kRows * kColumns - 1);

  const TemporaryFolder folder;
  const std::int64_t first = kRows / 2 - 1000;
  save_npy(folder / "x.npy", x.slice(first, kRows));
  const AnyTensor loaded = load_npy(folder / "x.npy");
  ASSERT_GT(loaded.size_bytes(), std::uint64_t{4} << 30);
  const SharedTensor<float> result({});
  ops::max(stream, ops::abs(ops::Expr(loaded) - x.slice(first, kRows)), result);
  EXPECT_EQ(contents(result).at(0), 0);
  ops::softmax(stream, x, x);
  EXPECT_NEAR(contents(last(x)).back(), 1 - std::exp(-2), 1e-5);
}

TEST_F(Limits, AFullCardLosesNothingAndRecovers) {
  const auto precious = tensor_of(ramp(1 << 20), "precious");
  launch(stream, kernel("add"), {4096, 256}, read_write(precious), 1);
  std::vector<Access<int>> held;
  const auto fill_up = [&](std::size_t count) {
    for (;;) held.push_back(SharedTensor<int>({count}, "filler").write_only(stream));
  };
  EXPECT_FERRY_ERROR(fill_up(gpu.hardware().memory_bytes / 20), kOutOfMemory,
                     "CUDA_ERROR_OUT_OF_MEMORY");
  EXPECT_FALSE(precious.is_current(gpu));
  held.pop_back();
  held.push_back(SharedTensor<int>({gpu.hardware().memory_bytes / 30}).write_only(stream));
  launch(stream, kernel("add"), {4096, 256}, read_write(precious), 1);
  EXPECT_TRUE(contents(precious) == ramp(1 << 20, 2));
}

}  // namespace
}  // namespace ferry::testing
