#include "examples/kmeans/placed_points.h"

#include <cmath>
#include <complex>

#include "examples/kmeans/kmeans.h"
#include "ferry/interop/files.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace kmeans {
namespace {

using namespace ferry::testing;

template <class T>
PlacedPoints place(const std::vector<T>& values, std::size_t width) {
  const TemporaryFolder folder;
  ferry::save_npy(folder / "x.npy", tensor_of(values).reshaped({values.size() / width, width}));
  return load_placed(folder / "x.npy");
}

/// Two clusters with centres (1, 0.5, 0) and (11, 4.5, 0), then scaled and shifted. Their centres
/// must come back as `Centre`.
template <class T, class Centre = double>
void expect_two_clusters(std::array<T, 3> offset, T scale = 1) {
  std::vector<T> values{0, 0, 0, 10, 4, 0, 2, 1, 0, 12, 5, 0};
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = offset[i % 3] + scale * values[i];
  const PlacedPoints placed = place(values, 3);
  Clustering clustering(ferry::host(), placed.points, 2);
  clustering.iterate();
  EXPECT_EQ(clustering.iterate(), 0);
  EXPECT_EQ(contents(clustering.labels()), std::vector({0, 1, 0, 1}));
  EXPECT_NEAR(placed.restore_inertia(clustering.inertia()) / scale / scale, 5, 1e-5);
  const std::vector<Centre> centres =
      contents(placed.restore_centres(clustering.centres()).as<Centre>());
  const std::array expected{1.0, 0.5, 0.0, 11.0, 4.5, 0.0};
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_NEAR((centres[i] - offset[i % 3]) / scale, expected[i], 1e-5) << i;
}

TEST(PlacedPoints, AnOffsetInEachColumnChangesNothing) {
  expect_two_clusters<double>({0, 0, 0});
  expect_two_clusters<double>({1.7e9, -3e14, 1e300});
  expect_two_clusters<float>({1.6e7, -1.6e7, 1e30});
  expect_two_clusters<std::int32_t>({1'700'000'000, INT32_MIN, 7});
}

TEST(PlacedPoints, KeepsDigitsThatFloat64Lacks) {
  expect_two_clusters<std::int64_t, long double>(
      {1'700'000'000'000'000'001, -(1LL << 60), INT64_MIN});
  expect_two_clusters<std::uint64_t, long double>({0, 1, UINT64_MAX});
  expect_two_clusters<long double, long double>({1e18L + 1, 0, 0});
}

TEST(PlacedPoints, AScaleChangesNothing) {
  for (const double scale : {1e-300, 1e-30, 1e-7, 1e30, 1e300})
    expect_two_clusters<double>({0, 0, 1}, scale);
  for (const float scale : {1e-30F, 1e30F}) expect_two_clusters<float>({0, 0, 0}, scale);
}

TEST(PlacedPoints, OutliersDoNotMoveTheOrigin) {
  std::vector<double> times(1000);
  for (std::size_t i = 0; i < times.size(); ++i) times[i] = i % 10 == 0 ? 0 : 1.7e9 + i % 7;
  const std::vector<float> points = contents(place(times, 1).points);
  EXPECT_EQ(std::vector(points.begin() + 1, points.begin() + 4), std::vector<float>({1, 2, 3}));
}

TEST(PlacedPoints, MeasuresWhatRoundingLoses) {
  EXPECT_EQ(place<double>({1.7e9, 1.7e9 + 1, 1.7e9 + 2}, 1).rounding, 0);
  EXPECT_EQ(place<double>({0, 1, 2, 1.7e9 + 3, 1.7e9 + 4}, 1).rounding, 3 * 3 + 4 * 4);
}

TEST(PlacedPoints, LeavesFloat32NearTheOriginAsItIs) {
  const std::vector<float> values{-1, 0, 2, 0, 0.5, 0};
  EXPECT_EQ(contents(place(values, 2).points), values);
}

TEST(PlacedPoints, NamesWhatIsWrong) {
  EXPECT_FERRY_ERROR(place<double>({0, 1, INFINITY}, 1), kIo, "row 2 is not finite");
  std::vector<float> many(100'000);
  many[77'777] = NAN;
  EXPECT_FERRY_ERROR(place(many, 1), kIo, "row 77777 is not finite");
  EXPECT_FERRY_ERROR(place<float>({}, 3), kIo, "is empty");
  EXPECT_FERRY_ERROR(place<std::complex<float>>({1}, 1), kIo, "complex64");
}

}  // namespace
}  // namespace kmeans
