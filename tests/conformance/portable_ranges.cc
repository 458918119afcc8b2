// Portable kernels over every kind of range and view.
#include "tests/conformance/portable.h"

namespace ferry::conformance {

FERRY_FOR_EACH_DEVICE(Portable);

namespace {

using std::int64_t;

FERRY_GENERIC_KERNEL(axpy, (T), (Value(T, a), In(T, 1, x), InOut(T, 1, y)), (i),
                     { y(i) += a * x(i); });
FERRY_KERNEL(twice, (In(int, 2, x), Out(int, 2, y)), (i, j), { y(i, j) = 2 * x(i, j); });
FERRY_KERNEL(number3, (InOut(int, 3, y)), (i, j, k),
             { y(i, j, k) += (i * y.extent(1) + j) * y.extent(2) + k; });
FERRY_KERNEL(number4, (InOut(int, 4, y)), (i, j, k, l),
             { y(i, j, k, l) += ((i * y.extent(1) + j) * y.extent(2) + k) * y.extent(3) + l; });
FERRY_KERNEL(cross, (In(int, 2, u), InOut(int, 2, v)), (i, j),
             { v(i, j) = u(i - 1, j) + 2 * u(i + 1, j) + 3 * u(i, j - 1) + 4 * u(i, j + 1); });
FERRY_GENERIC_KERNEL(corners, (T), (In(T, 3, u), Out(T, 3, v)), (i, j, k), {
  v(i, j, k) = u(i, j, k) + 2 * u(i, j + 1, k + 1) + 3 * u(i + 1, j, k + 2);
});
FERRY_KERNEL(shift, (In(int, 1, x), Out(int, 1, y), InOut(int, 1, z)), (i), {
  y(i) = x(i) + 1;
  z(i) += x(i);
});
FERRY_KERNEL(mark_multiples, (InOut(int64_t, 1, marks)), (i), {
  if ((i & 0x7FFFFFFF) == 5) marks(i >> 31) = i;
});

int64_t same(int64_t i) { return i; }
int64_t zero(int64_t /*i*/) { return 0; }

template <class T>
void expect_axpy(const Stream& stream, int64_t size, int64_t skip) {
  SCOPED_TRACE(to_string(dtype_of<T>));
  const auto x = made_of<T>({size}, [](int64_t i) { return i % 7; });
  const auto y = made_of<T>({size}, [](int64_t i) { return i % 11; });
  parallel_for(stream, size - skip, axpy, 3, x.slice(skip, size), y.slice(skip, size));
  EXPECT_TRUE(holds(y, [&](int64_t i) { return i % 11 + (i < skip ? 0 : 3 * (i % 7)); }));
}

TEST_P(Portable, RunsOnEachTypeOfElement) {
  for (const auto& [size, skip] :
       {std::pair<int64_t, int64_t>{1, 0}, {many() + 3, 0}, {many(), 1}}) {
    expect_axpy<float>(stream, size, skip);
    expect_axpy<Half>(stream, size, skip);
  }
  expect_axpy<double>(stream, many(), 0);
  expect_axpy<BFloat16>(stream, many(), 0);
  expect_axpy<std::uint8_t>(stream, many(), 0);
  expect_axpy<int64_t>(stream, 100, 0);
}

TEST_P(Portable, VisitsEachPointOnce) {
  const int64_t n = many();
  for (const Shape& shape :
       {Shape{1, 1, 1}, Shape{3, 5, 7}, Shape{n / 900, 19, 67}, Shape{n, 2, 1}}) {
    const auto y = made_of<int>(shape, zero);
    parallel_for(stream, shape, number3, y);
    EXPECT_TRUE(holds(y, same));
  }
  for (const Shape& shape :
       {Shape{2, 3, 4, 5}, Shape{3, n / 1000, 13, 37}, Shape{2, 70'000, 1, 1}}) {
    const auto y = made_of<int>(shape, zero);
    parallel_for(stream, shape, number4, y);
    EXPECT_TRUE(holds(y, same));
  }
}

TEST_P(Portable, TakesTilesAndTransposes) {
  for (const int64_t columns : {3, 132, 1031}) {
    const int64_t rows = many() / columns + 2;
    const auto x = made_of<int>({rows, columns}, same);
    const SharedTensor<int> y({rows, columns});
    parallel_for(stream, y.shape(), twice, x, y);
    EXPECT_TRUE(holds(y, [](int64_t i) { return 2 * i; }));

    const auto tile = y.block({{1, rows}, {0, columns - 1}});
    parallel_for(other, tile.shape(), twice, tile, tile);
    EXPECT_TRUE(holds(
        y, [&](int64_t i) { return i * (i < columns || i % columns == columns - 1 ? 2 : 4); }));

    const SharedTensor<int> turned({columns, rows});
    parallel_for(stream, turned.shape(), twice, x.permute({1, 0}), turned);
    EXPECT_TRUE(holds(turned, [&](int64_t i) { return 2 * (i % rows * columns + i / rows); }));
  }
}

TEST_P(Portable, RunsOverIntervals) {
  const int64_t columns = 203;
  const int64_t rows = many() / columns + 9;
  const auto u = made_of<int>({rows, columns}, same);
  const auto v = made_of<int>({rows, columns}, zero);
  parallel_for(stream, {{1, rows - 1}, {1, columns - 1}}, cross, u, v);
  EXPECT_TRUE(holds(v, [&](int64_t i) {
    const bool is_edge = i / columns % (rows - 1) == 0 || i % columns % (columns - 1) == 0;
    return is_edge ? 0 : 10 * i + columns + 1;
  }));
}

template <class T>
void expect_box_sums(const Stream& stream, int64_t planes, int64_t margin, int64_t skip) {
  const int64_t rows = 11;
  const int64_t columns = 136;
  const int64_t pitch = columns + margin;
  const auto value = [](int64_t i) { return i % 1009; };
  const auto u = made_of<T>({planes + 1, rows + 1, pitch}, value);
  const SharedTensor<T> v({planes, rows, columns});
  u.prefetch(stream);  // So that its part keeps these strides.
  parallel_for(stream, v.shape(), corners, u.block({{0, planes + 1}, {0, rows + 1}, {skip, pitch}}),
               v);
  EXPECT_TRUE(holds(
      v,
      [&](int64_t i) {
        const int64_t at =
            (i / columns / rows * (rows + 1) + i / columns % rows) * pitch + i % columns + skip;
        return value(at) + 2 * value(at + pitch + 1) + 3 * value(at + (rows + 1) * pitch + 2);
      }))
      << margin << ' ' << skip;
}

TEST_P(Portable, ReadsAStencilAtAnyAlignment) {
  const int64_t planes = many() / 1400 + 9;
  for (const auto& [margin, skip] : {std::pair{2, 0}, {3, 1}, {6, 1}, {8, 3}})
    expect_box_sums<float>(stream, planes, margin, skip);
  expect_box_sums<int64_t>(stream, planes, 4, 1);
}

TEST_P(Portable, SeesItsOwnWritesThroughAnotherParameter) {
  const auto x = made_of<int>({many()}, same);
  const auto z = made_of<int>({many()}, zero);
  parallel_for(stream, x.shape(), shift, x, x, z);
  EXPECT_TRUE(holds(z, [](int64_t i) { return i + 1; }));
  parallel_for(stream, x.shape(), shift, x, x, x);
  EXPECT_TRUE(holds(x, [](int64_t i) { return 2 * i + 4; }));
}

TEST_P(Portable, MovesOnlyWhatItsParametersNeed) {
  const auto x = made_of<int>({8, 8}, same);
  const auto y = made_of<int>({8, 8}, zero);
  delay(stream);
  parallel_for(stream, {2, 8}, twice, x.slice(0, 2), y.slice(4, 6));
  parallel_for(other, {2, 8}, twice, y.slice(4, 6), y.slice(0, 2));
  // Where the host does the work, nothing moves.
  EXPECT_EQ(meter.bytes_in(), y.slice(0, 2).is_current(host()) ? 0 : 64);
  EXPECT_EQ(meter.bytes_out(), 0);
  EXPECT_TRUE(holds(y.slice(0, 2), [](int64_t i) { return 4 * i; }));
}

TEST_P(Portable, DoesNothingForAnEmptyRange) {
  const SharedTensor<int> unwritten({2, 2});
  const auto y = made_of<int>({2, 2}, same);
  parallel_for(stream, {2, 0}, twice, unwritten, y);
  EXPECT_TRUE(holds(y, same));
}

TEST_P(Portable, HasIndicesOf64Bits) {
  const auto marks = made_of<int64_t>({3}, zero);
  // The kit is built without optimisation, so on a CPU this would take a minute in full.
  const bool is_fast = device.hardware().type == HardwareType::kGpu;
  const int64_t first = is_fast ? 0 : (int64_t{1} << 32) - 10;
  parallel_for(stream, {{first, (int64_t{1} << 32) + 10}}, mark_multiples, marks);
  EXPECT_TRUE(holds(marks, [&](int64_t i) { return (i << 31) < first ? 0 : (i << 31) + 5; }));
}

}  // namespace
}  // namespace ferry::conformance
