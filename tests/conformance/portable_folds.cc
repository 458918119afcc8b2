// Portable kernels that combine many values: reductions, atomics, and loops along a row.
#include <algorithm>
#include <numeric>

#include "tests/conformance/portable.h"

namespace ferry::conformance {
namespace {

using std::int64_t;

FERRY_GENERIC_KERNEL(summarise, (T),
                     (In(T, 2, x), Sum(int64_t, total), Minimum(T, low), Maximum(T, high)), (i, j),
                     {
                       total += static_cast<int64_t>(x(i, j));
                       low = min(low, x(i, j));
                       high = max(high, x(i, j));
                     });
FERRY_KERNEL(dot, (In(float, 1, x), In(float, 1, y), Sum(float, total)), (i),
             { total += x(i) * y(i); });
FERRY_KERNEL(count_visits, (InOut(int, 1, x), Sum(int64_t, total)), (i), {
  x(i) += 1;
  total += x(i);
});
FERRY_KERNEL(divide, (InOut(float, 1, x), In(float, 0, by)), (i), { x(i) /= by(); });

FERRY_GENERIC_KERNEL(scatter, (T), (In(int, 1, keys), InOut(T, 1, sums), InOut(T, 2, ends)), (i), {
  const int key = keys(i);
  if (i < 40 * sums.extent(0) || sizeof(T) == 8) atomic_add(sums(key), 1);
  atomic_min(ends(key, 0), i % 101);
  atomic_max(ends(key, 1), i % 101);
});
FERRY_KERNEL(count, (In(std::uint8_t, 1, keys), InOut(int, 1, bins)), (i),
             { atomic_add(bins(keys(i)), 1); });
FERRY_KERNEL(count_and_sum, (In(int, 1, keys), InOut(int, 1, bins), Sum(int64_t, total)), (i), {
  atomic_add(bins(keys(i)), 1);
  total += keys(i);
});
FERRY_KERNEL(select_odd, (In(int, 1, x), InOut(int, 1, kept), InOut(int, 0, size)), (i), {
  if (x(i) % 2 == 0) return;
  kept(atomic_add(size(), 1)) = x(i);
});

FERRY_GENERIC_KERNEL(sparse_product, (T),
                     (In(int, 1, starts), In(int, 1, columns), In(T, 1, values), In(T, 1, x),
                      InOut(T, 1, y)),
                     (i), {
                       if (i % 17 == 16) return;
                       T sum = 1;
                       for (int k = starts(i); k < starts(i + 1); ++k)
                         sum += values(k) * x(columns(k));
                       y(i) += sum;
                     });

template <class T>
void expect_summary(const Stream& stream, int64_t rows, int64_t columns) {
  SCOPED_TRACE(to_string(dtype_of<T>) + ' ' + to_string(Shape{rows, columns}));
  const int64_t last = rows * columns - 1;
  const auto value = [&](int64_t i) { return i == last / 2 ? -100 : i == last ? 100 : i % 5; };
  const auto x = made_of<T>({rows, columns}, value);
  const SharedTensor<int64_t> total({});
  const SharedTensor<T> ends({2});
  parallel_reduce(stream, x.shape(), summarise, x, total, ends.slice(0, 1), ends.slice(1, 2));
  int64_t expected = 0;
  for (int64_t i = 0; i <= last; ++i) expected += value(i);
  EXPECT_EQ(contents(total), std::vector{expected});
  EXPECT_TRUE(holds(ends, [](int64_t i) { return i == 0 ? -100 : 100; }));
}

TEST_P(Portable, ReducesToSeveralResults) {
  expect_summary<float>(stream, 1, 3);
  expect_summary<float>(stream, many() / 37, 38);
  expect_summary<double>(stream, 100, 77);
  expect_summary<Half>(stream, 3, many());
  expect_summary<std::int8_t>(stream, 7, 9);
}

TEST_P(Portable, ReducesAnEmptyRangeToTheIdentities) {
  const SharedTensor<int64_t> total({});
  const SharedTensor<float> low({});
  const SharedTensor<float> high({});
  parallel_reduce(stream, {0, 5}, summarise, SharedTensor<float>({2, 5}), total, low, high);
  EXPECT_EQ(contents(total)[0], 0);
  EXPECT_EQ(contents(low)[0], INFINITY);
  EXPECT_EQ(contents(high)[0], -INFINITY);
}

TEST_P(Portable, LeavesAResultOnTheDeviceForTheNextKernel) {
  const auto x = made_of<float>({1024}, [](int64_t /*i*/) { return 2; });
  const SharedTensor<float> square({});
  parallel_reduce(stream, x.shape(), dot, x, x, square);
  parallel_for(other, x.shape(), divide, x, square);
  EXPECT_EQ(meter.bytes_out(), 0);
  EXPECT_TRUE(holds(x, [](int64_t /*i*/) { return 0x1p-11; }));
}

TEST_P(Portable, SumsFloatsAccuratelyAndTheSameEachTime) {
  const auto x = made_of<float>({10 * many()}, [](int64_t /*i*/) { return 0.1; });
  const SharedTensor<float> sums({3});
  for (int i = 0; i < 3; ++i) parallel_reduce(stream, x.shape(), dot, x, x, sums.slice(i, i + 1));
  const float first = contents(sums)[0];
  EXPECT_NEAR(first, 0.1 * static_cast<double>(many()), 1e-5 * first);
  EXPECT_EQ(contents(sums), std::vector(3, first));
}

TEST_P(Portable, ReducesEachPointOnceWhereverTheRangeEnds) {
  const int64_t least = 4 * many();
  const auto x = made_of<int>({2 * least}, [](int64_t /*i*/) { return 0; });
  const SharedTensor<int64_t> total({});
  std::vector<int64_t> ends;
  for (int64_t end = least; end < 2 * least; end += least / 28 * 4 + 1) {
    parallel_reduce(stream, end, count_visits, x, total);
    ends.push_back(end);
    // Each point adds to the total how often it has been visited.
    EXPECT_EQ(contents(total)[0], std::reduce(ends.begin(), ends.end())) << end;
  }
  EXPECT_TRUE(holds(x, [&](int64_t i) { return ends.end() - std::ranges::upper_bound(ends, i); }));
}

template <class T>
void expect_scatter(const Stream& stream, int64_t size, int64_t bins) {
  SCOPED_TRACE(to_string(dtype_of<T>) + ' ' + std::to_string(bins));
  const auto keys = made_of<int>({size}, [&](int64_t i) { return i % bins; });
  const auto sums = made_of<T>({bins}, [](int64_t /*i*/) { return 3; });
  const auto ends = made_of<T>({bins, 2}, [](int64_t /*i*/) { return 50; });
  parallel_for(stream, size, scatter, keys, sums, ends);
  std::vector<int64_t> counts(bins, 3);
  std::vector<int64_t> extremes(2 * bins, 50);
  for (int64_t i = 0; i < size; ++i) {
    counts[i % bins] += i < 40 * bins || sizeof(T) == 8;
    extremes[i % bins * 2] = std::min(extremes[i % bins * 2], i % 101);
    extremes[i % bins * 2 + 1] = std::max(extremes[i % bins * 2 + 1], i % 101);
  }
  EXPECT_TRUE(holds(sums, [&](int64_t i) { return counts[i]; }));
  EXPECT_TRUE(holds(ends, [&](int64_t i) { return extremes[i]; }));
}

TEST_P(Portable, HasAtomicsForEachType) {
  for (const int64_t bins : {7, 15'001}) {
    expect_scatter<int>(stream, many(), bins);
    expect_scatter<float>(stream, many(), bins);
    expect_scatter<double>(stream, many(), bins);
  }
  expect_scatter<std::uint64_t>(stream, 5000, 7);
  expect_scatter<Half>(stream, 5000, 7);
  expect_scatter<BFloat16>(stream, 5000, 7);
  expect_scatter<std::int8_t>(stream, 5000, 7);
}

TEST_P(Portable, AddsAHistogramToWhatIsThere) {
  const int64_t size = many() / 256 * 256;
  const auto keys = made_of<std::uint8_t>({size}, [](int64_t i) { return i * 37; });
  const auto bins = made_of<int>({256}, [](int64_t i) { return i; });
  parallel_for(stream, size, count, keys, bins);
  EXPECT_TRUE(holds(bins, [&](int64_t i) { return i + size / 256; }));
}

TEST_P(Portable, ReducesBesideAHistogramThatFillsSharedMemory) {
  // On a GPU, the sizes in KiB are the largest that a block copies on several kinds of card, and
  // one that is too large for any of them.
  const bool is_gpu = device.hardware().type == HardwareType::kGpu;
  for (const int64_t kib : is_gpu ? Ints{40, 55, 90, 154, 218, 219} : Ints{1}) {
    SCOPED_TRACE(kib);
    const int64_t size = kib * 256;
    const auto keys = made_of<int>({20 * size}, [&](int64_t i) { return i % size; });
    const auto bins = made_of<int>({size}, [](int64_t i) { return i; });
    const SharedTensor<int64_t> total({});
    parallel_reduce(stream, keys.shape(), count_and_sum, keys, bins, total);
    EXPECT_EQ(contents(total)[0], 10 * size * (size - 1));
    EXPECT_TRUE(holds(bins, [](int64_t i) { return i + 20; }));
  }
}

TEST_P(Portable, AnAtomicGivesTheValueBeforeIt) {
  const int64_t half = many() / 2;
  const auto x = made_of<int>({2 * half}, [](int64_t i) { return i; });
  const auto kept = made_of<int>({half}, [](int64_t /*i*/) { return 0; });
  const auto size = made_of<int>({}, [](int64_t /*i*/) { return 0; });
  parallel_for(stream, x.shape(), select_odd, x, kept, size);
  EXPECT_EQ(contents(size)[0], half);
  Ints sorted = contents(kept);
  std::ranges::sort(sorted);
  EXPECT_TRUE(holds(tensor_of(sorted), [](int64_t i) { return 2 * i + 1; }));
}

template <class T>
void expect_sparse_product(const Stream& stream, int longest) {
  SCOPED_TRACE(longest);
  const int rows = 301;
  Ints starts{0};
  for (int i = 0; i < rows; ++i) starts.push_back(starts.back() + i * 7 % (longest + 1));
  const auto columns = made_of<int>({starts.back()}, [](int64_t k) { return k * 13 % 50; });
  const auto values = made_of<T>({starts.back()}, [](int64_t k) { return k % 3; });
  const auto x = made_of<T>({50}, [](int64_t j) { return j; });
  const auto y = made_of<T>({rows}, [](int64_t i) { return i; });
  parallel_for(stream, rows, sparse_product, tensor_of(starts), columns, values, x, y);
  EXPECT_TRUE(holds(y, [&](int64_t i) {
    int64_t sum = 1;
    for (int k = starts[i]; k < starts[i + 1]; ++k) sum += k % 3 * (k * 13 % 50);
    return i + (i % 17 == 16 ? 0 : sum);
  }));
}

TEST_P(Portable, SumsRowsOfAnyLength) {
  for (const int longest : {3, 30, 400}) expect_sparse_product<float>(stream, longest);
  expect_sparse_product<double>(stream, 60);
}

}  // namespace
}  // namespace ferry::conformance
