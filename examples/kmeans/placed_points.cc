#include "examples/kmeans/placed_points.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "examples/common/npy_input.h"
#include "ferry/interop/files.h"

namespace kmeans {
namespace {

using input::ExactRows;

constexpr std::int64_t kSampleRows = 255;
/// An origin this many deviations from a column's median costs about four of float32's 24 bits.
constexpr int kNearDeviations = 16;
/// While the largest coordinate is between these, sums of squares do not overflow in float32, and
/// the square of its last digit does not underflow.
constexpr long double kSmallest = 0x1p-20L, kLargest = 0x1p40L;

/// Where most of a column's values are. Medians keep a few outliers, such as a 0 for a missing
/// timestamp, from moving it.
struct Bulk {
  /// The least value near the median. It is one of the data, so subtracting it removes an offset
  /// exactly, and counts that start from 0 stay as they are.
  long double least;
  bool is_near_zero;
};

Bulk bulk_of(std::span<long double> values) {
  std::ranges::sort(values);
  const long double median = values[values.size() / 2];
  std::vector<long double> deviations;
  for (const long double value : values) {
    if (value != median) deviations.push_back(std::abs(value - median));
  }
  std::ranges::sort(deviations);
  // With fewer than two deviations, an outlier would itself decide how far "near" reaches.
  const long double reach =
      deviations.size() < 2 ? 0 : kNearDeviations * deviations[(deviations.size() - 1) / 2];
  return {*std::ranges::find_if(values, [&](long double value) { return median - value <= reach; }),
          std::abs(median) <= reach};
}

/// From a sample of the rows. It is random because a fixed step could match a period of the data.
std::vector<Bulk> bulk_of_columns(ExactRows& rows) {
  const std::int64_t total = rows.shape()[0], width = rows.shape()[1];
  const std::int64_t count = std::min(total, kSampleRows);
  std::vector<long double> sample(width * count);
  std::mt19937_64 random(1);
  for (std::int64_t i = 0; i < count; ++i) {
    const auto row = rows.read(count == total ? i : static_cast<std::int64_t>(random() % total));
    for (std::int64_t j = 0; j < width; ++j) sample[j * count + i] = row[j];
  }
  std::vector<Bulk> columns(width);
  for (std::int64_t j = 0; j < width; ++j)
    columns[j] = bulk_of(std::span(sample).subspan(j * count, count));
  return columns;
}

bool is_in_range(long double largest) {
  return largest == 0 || (largest >= kSmallest && largest <= kLargest);
}

/// Also false if a coordinate is not finite.
bool is_in_range(const ferry::SharedTensor<float>& points) {
  const auto in = points.read(ferry::host());
  float largest = 0;
  for (const float value : in.span()) {
    if (std::isnan(value)) return false;
    largest = std::max(largest, std::abs(value));
  }
  return is_in_range(largest);
}

long double unit_for(ExactRows& rows, std::span<const long double> origin) {
  long double largest = 0;
  for (std::int64_t i = 0; i < rows.shape()[0]; ++i) {
    const auto row = rows.read(i);
    for (std::size_t j = 0; j < row.size(); ++j)
      largest = std::max(largest, std::abs(row[j] - origin[j]));
  }
  // Scale the largest coordinate to just below `kLargest`. That keeps smaller columns and small
  // differences furthest from underflow.
  return is_in_range(largest) ? 1 : std::ldexp(2 / kLargest, std::ilogb(largest));
}

template <class T>
ferry::AnyTensor restored(const PlacedPoints& placed, const ferry::SharedTensor<float>& centres) {
  const ferry::SharedTensor<T> result(centres.shape(), "restored centres");
  const auto [in, out] =
      ferry::acquire(ferry::host(), ferry::read(centres), ferry::write_only(result));
  for (std::size_t i = 0; i < in.size(); ++i)
    out.data()[i] = placed.origin[i % placed.origin.size()] + placed.unit * in.data()[i];
  return result;
}

}  // namespace

ferry::AnyTensor PlacedPoints::restore_centres(const ferry::SharedTensor<float>& centres) const {
  return exceeds_float64 ? restored<long double>(*this, centres) : restored<double>(*this, centres);
}

PlacedPoints load_placed(const std::filesystem::path& path) {
  const ferry::AnyTensor stored = ferry::load_npy(path);
  ExactRows rows(path, stored);
  const std::vector<Bulk> columns = bulk_of_columns(rows);
  if (stored.dtype() == ferry::DType::kFloat32 &&
      std::ranges::all_of(columns, &Bulk::is_near_zero) && is_in_range(stored.as<float>()))
    return {stored.as<float>()};

  PlacedPoints placed{ferry::SharedTensor<float>(stored.shape(), "points")};
  std::ranges::transform(columns, placed.origin.begin(), &Bulk::least);
  placed.unit = unit_for(rows, placed.origin);
  // From 2^53 on, float64 has no place for some whole numbers.
  const bool has_huge_integers = stored.dtype().kind != ferry::DType::Kind::kFloat &&
                                 std::ranges::any_of(placed.origin, [](long double value) {
                                   return std::abs(value) >= 0x1p53L;
                                 });
  placed.exceeds_float64 = has_huge_integers || stored.dtype() == ferry::dtype_of<long double>;

  const auto access = placed.points.write_only(ferry::host());
  float* out = access.data();
  const long double inverse = 1 / placed.unit;
  long double rounding = 0;
  for (std::int64_t i = 0; i < rows.shape()[0]; ++i) {
    const auto row = rows.read(i);
    for (std::size_t j = 0; j < row.size(); ++j, ++out) {
      const long double exact = (row[j] - placed.origin[j]) * inverse;
      *out = static_cast<float>(exact);
      rounding += (exact - *out) * (exact - *out);
    }
  }
  placed.rounding = rounding * placed.unit * placed.unit;
  return placed;
}

}  // namespace kmeans
