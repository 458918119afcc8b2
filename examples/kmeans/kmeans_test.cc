#include "examples/kmeans/kmeans.h"

#include "tests/support/helpers.h"

namespace kmeans {
namespace {

using namespace ferry::testing;

struct Result {
  std::vector<std::int32_t> labels;
  double inertia = 0;
};

/// The textbook algorithm, in double precision.
Result reference(const std::vector<float>& points, std::size_t d, std::size_t k, int iterations) {
  const std::size_t n = points.size() / d;
  std::vector<double> centres(points.begin(), points.begin() + k * d);
  Result result{std::vector<std::int32_t>(n)};
  for (int iteration = 0; iteration < iterations; ++iteration) {
    std::vector<double> sums(k * d);
    std::vector<double> counts(k);
    result.inertia = 0;
    for (std::size_t row = 0; row < n; ++row) {
      std::vector<double> distances(k);
      for (std::size_t i = 0; i < k * d; ++i) {
        const double gap = points[row * d + i % d] - centres[i];
        distances[i / d] += gap * gap;
      }
      const auto label = std::ranges::min_element(distances) - distances.begin();
      result.labels[row] = static_cast<std::int32_t>(label);
      result.inertia += distances[label];
      counts[label] += 1;
      for (std::size_t i = 0; i < d; ++i) sums[label * d + i] += points[row * d + i];
    }
    for (std::size_t i = 0; i < k * d; ++i) {
      if (counts[i / d] > 0) centres[i] = sums[i] / counts[i / d];
    }
  }
  return result;
}

class KMeans : public ::testing::TestWithParam<std::string> {};

TEST_P(KMeans, MatchesTheReferenceAndUploadsThePointsOnce) {
  const ferry::Device device = ferry::open(GetParam());
  for (const auto& [n, d, k] : std::vector<std::array<std::size_t, 3>>{
           {1, 1, 1}, {1001, 64, 10}, {333, 7, 3}, {257, 33, 32}, {150, 200, 4}, {300, 8, 40}}) {
    SCOPED_TRACE(std::to_string(n) + " x " + std::to_string(d) + ", k = " + std::to_string(k));
    const auto points = generate(n, d, k);
    const Meter meter(device);
    Clustering clustering(device.new_stream(), points, k);
    EXPECT_EQ(clustering.iterate(), n);
    clustering.iterate();
    clustering.iterate();
    const Result expected = reference(contents(points), d, k, 3);
    EXPECT_EQ(contents(clustering.labels()), expected.labels);
    EXPECT_NEAR(clustering.inertia(), expected.inertia, 1e-5 * expected.inertia);
    EXPECT_EQ(meter.bytes_in(), device.is_host() ? 0 : 4 * (n * d + n + 3 * k * d));
  }
}

TEST_P(KMeans, GivesTheSameAnswerWhenThePointsDoNotFit) {
  const ferry::Device device = ferry::open(GetParam());
  const auto points = generate(1001, 64, 10);
  if (!device.is_host()) device.set_memory_budget(100'000);
  Clustering clustering(device.new_stream(), points, 10);
  for (int i = 0; i < 3; ++i) clustering.iterate();
  EXPECT_TRUE(device.is_host() || device.stats().allocated_bytes <= 100'000);
  device.set_memory_budget(UINT64_MAX);
  EXPECT_EQ(contents(clustering.labels()), reference(contents(points), 64, 10, 3).labels);
}

TEST_P(KMeans, KeepsACentreThatHasNoPoints) {
  auto points = tensor_of<float>({1, 1, 1});
  points.reshape({3, 1});
  Clustering clustering(ferry::open(GetParam()), points, 2);
  clustering.iterate();
  EXPECT_EQ(clustering.iterate(), 0);
  EXPECT_EQ(clustering.inertia(), 0);
}

INSTANTIATE_TEST_SUITE_P(, KMeans, ::testing::ValuesIn(first_device_of_each_backend()),
                         DeviceLabel());

TEST(Clustering, RefusesMoreClustersThanPoints) {
  EXPECT_FERRY_ERROR(Clustering(ferry::host(), generate(3, 2, 1), 4), kInvalidShape, "4 clusters");
}

}  // namespace
}  // namespace kmeans
