#include "examples/kmeans/kmeans.h"

#include <algorithm>
#include <random>
#include <vector>

namespace kmeans {
namespace {

std::unique_ptr<Assigner> assigner_for(const ferry::Stream& stream, const Sizes& sizes) {
  return stream.device().hardware().backend == "cuda" ? cuda_assigner(stream, sizes)
                                                      : portable_assigner(stream);
}

/// How many points to assign in one launch: all of them, unless they would take over half of the
/// device's room. Small slices leave most of the budget to the points that stay on the device from
/// one iteration to the next.
std::int64_t rows_at_a_time(const ferry::Device& device, const ferry::SharedTensor<float>& points) {
  std::uint64_t room = device.memory_budget();
  if (device.hardware().memory_bytes != 0) room = std::min(room, device.hardware().memory_bytes);
  const std::uint64_t row_bytes = (points.shape()[1] + 1) * sizeof(float);
  if (device.is_host() || points.shape()[0] * row_bytes <= room / 2) return points.shape()[0];
  return std::max<std::int64_t>(1, room / 16 / row_bytes);
}

}  // namespace

Clustering::Clustering(const ferry::Stream& stream, ferry::SharedTensor<float> points,
                       std::int64_t k)
    : stream_(stream) {
  const ferry::Shape shape = points.shape();
  if (shape.rank() != 2 || shape[1] == 0 || k < 1 || k > shape[0] || k > INT32_MAX) {
    throw ferry::Error(
        ferry::ErrorCode::kInvalidShape,
        "cannot make " + std::to_string(k) + " clusters of points of shape " + to_string(shape));
  }
  const Sizes sizes{k, shape[1]};
  state_ = {std::move(points), ferry::SharedTensor<float>({k, shape[1]}, "centres"),
            ferry::SharedTensor<std::int32_t>({shape[0]}, "labels"),
            ferry::SharedTensor<double>({sizes.totals()}, "totals")};
  assigner_ = assigner_for(stream, sizes);

  const auto [first, centres, labels] =
      ferry::acquire(ferry::host(), ferry::read(state_.points.slice(0, k)),
                     ferry::write_only(state_.centres), ferry::write_only(state_.labels));
  std::ranges::copy(first.span(), centres.data());
  std::ranges::fill(labels.span(), -1);
}

// There is no copy and no wait here: each access brings what it needs.
std::int64_t Clustering::iterate() {
  assigner_->clear(state_.totals);
  const std::int64_t rows = state_.points.shape()[0];
  const std::int64_t step = rows_at_a_time(stream_.device(), state_.points);
  for (std::int64_t first = 0; first < rows; first += step) {
    const std::int64_t end = std::min(first + step, rows);
    if (end < rows) state_.points.slice(end, std::min(end + step, rows)).prefetch(stream_);
    assigner_->assign({state_.points.slice(first, end), state_.centres,
                       state_.labels.slice(first, end), state_.totals});
  }

  const Sizes sizes{state_.centres.shape()[0], state_.centres.shape()[1]};
  const auto [totals, centres] =
      ferry::acquire(ferry::host(), ferry::read(state_.totals), ferry::read_write(state_.centres));
  const double* total = totals.data();
  for (std::int64_t c = 0; c < sizes.k; ++c) {
    const double count = total[sizes.counts() + c];
    // A centre with no points stays where it is.
    for (std::int64_t i = c * sizes.d; count > 0 && i < (c + 1) * sizes.d; ++i) {
      centres.data()[i] = static_cast<float>(total[i] / count);
    }
  }
  inertia_ = total[sizes.inertia()];
  return static_cast<std::int64_t>(total[sizes.changed()]);
}

ferry::SharedTensor<float> generate(std::int64_t rows, std::int64_t columns, std::int64_t k,
                                    unsigned seed) {
  std::minstd_rand random(seed);
  const auto unit = [&] { return static_cast<float>(random()) / std::minstd_rand::max() - 0.5F; };
  std::vector<float> centres(k * columns);
  std::ranges::generate(centres, unit);
  ferry::SharedTensor<float> points({rows, columns}, "points");
  const auto access = points.write_only(ferry::host());
  float* out = access.data();
  for (std::int64_t row = 0; row < rows; ++row) {
    // The first rows seed the centres, so each comes from a cluster of its own.
    const std::int64_t cluster = row < k ? row : static_cast<std::int64_t>(random() % k);
    for (std::int64_t i = 0; i < columns; ++i) *out++ = centres[cluster * columns + i] + 2 * unit();
  }
  return points;
}

}  // namespace kmeans
