#include "examples/clustering/points_file.h"

#include <algorithm>
#include <cmath>

#include "ferry/interop/files.h"

namespace kmeans {
namespace {

/// Converts from whichever of the types it holds, if any.
template <class... Types>
std::optional<ferry::SharedTensor<float>> to_float(const ferry::AnyTensor& stored) {
  if (stored.dtype() == ferry::DType::kFloat32) return stored.as<float>();
  ferry::SharedTensor<float> points(stored.shape(), "points");
  const auto convert = [&]<class T>(const ferry::SharedTensor<T>& typed) {
    const auto [in, out] =
        ferry::acquire(ferry::host(), ferry::read(typed), ferry::write_only(points));
    std::ranges::transform(in.span(), out.data(),
                           [](T value) { return static_cast<float>(value); });
    return true;
  };
  if (((stored.dtype() == ferry::dtype_of<Types> && convert(stored.as<Types>())) || ...))
    return points;
  return std::nullopt;
}

ferry::Error refusal(const std::filesystem::path& path, const std::string& why) {
  return {ferry::ErrorCode::kIo, "cannot use " + path.string() + ": " + why};
}

}  // namespace

ferry::SharedTensor<float> load_points(const std::filesystem::path& path, std::size_t rank) {
  const ferry::AnyTensor stored = ferry::load_npy(path);
  require_rank(path, stored.shape(), rank);
  return finite_floats(path, stored);
}

void require_rank(const std::filesystem::path& path, const ferry::Shape& shape, std::size_t rank) {
  if (shape.rank() != rank)
    throw refusal(path, "its shape " + to_string(shape) + " is not " + std::to_string(rank) + "-D");
}

ferry::SharedTensor<float> finite_floats(const std::filesystem::path& path,
                                         const ferry::AnyTensor& stored, std::int64_t first_row) {
  const auto points =
      to_float<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
               std::uint16_t, std::uint32_t, std::uint64_t, ferry::Half, double, long double>(
          stored);
  if (!points) throw refusal(path, "it holds " + to_string(stored.dtype()) + ", not real numbers");

  const auto in = points->read(ferry::host());
  const float* const bad = std::find_if_not(in.data(), in.data() + in.size(),
                                            [](float value) { return std::isfinite(value); });
  if (bad == in.data() + in.size()) return *points;
  const std::int64_t row = first_row + (bad - in.data()) / (in.size() / stored.shape()[0]);
  throw refusal(path, "row " + std::to_string(row) + " is not finite as float32");
}

}  // namespace kmeans
