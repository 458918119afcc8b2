#include "examples/common/npy_input.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "ferry/interop/files.h"

namespace input {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "ExactRows would round integers");

ferry::Error refusal(const std::filesystem::path& path, const std::string& why) {
  return {ferry::ErrorCode::kIo, "cannot use " + path.string() + ": " + why};
}

/// Calls `action` with `stored` as a `SharedTensor` of its own type, which must be real.
template <class Action>
void visit_real(const std::filesystem::path& path, const ferry::AnyTensor& stored, Action action) {
  const auto visit = [&]<class... Types>(Types...) {
    return ((stored.dtype() == ferry::dtype_of<Types> && (action(stored.as<Types>()), true)) ||
            ...);
  };
  if (!visit(bool{}, std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{},
             std::uint16_t{}, std::uint32_t{}, std::uint64_t{}, ferry::Half{}, 0.0F, 0.0, 0.0L))
    throw refusal(path, "it holds " + to_string(stored.dtype()) + ", not real numbers");
}

ferry::SharedTensor<float> to_float(const std::filesystem::path& path,
                                    const ferry::AnyTensor& stored) {
  if (stored.dtype() == ferry::DType::kFloat32) return stored.as<float>();
  ferry::SharedTensor<float> floats(stored.shape(), "input");
  visit_real(path, stored, [&]<class T>(const ferry::SharedTensor<T>& typed) {
    const auto [in, out] =
        ferry::acquire(ferry::host(), ferry::read(typed), ferry::write_only(floats));
    std::ranges::transform(in.span(), out.data(),
                           [](T value) { return static_cast<float>(value); });
  });
  return floats;
}

}  // namespace

ferry::SharedTensor<float> load_floats(const std::filesystem::path& path, std::size_t rank) {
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
  ferry::SharedTensor<float> floats = to_float(path, stored);
  const auto in = floats.read(ferry::host());
  const float* const bad = std::find_if_not(in.data(), in.data() + in.size(),
                                            [](float value) { return std::isfinite(value); });
  if (bad == in.data() + in.size()) return floats;
  const std::int64_t row = first_row + (bad - in.data()) / (in.size() / stored.shape()[0]);
  throw refusal(path, "row " + std::to_string(row) + " is not finite as float32");
}

ExactRows::ExactRows(std::filesystem::path path, const ferry::AnyTensor& stored)
    : path_(std::move(path)), shape_(stored.shape()) {
  require_rank(path_, shape_, 2);
  if (shape_.size() == 0) throw refusal(path_, "its shape " + to_string(shape_) + " is empty");
  row_.resize(shape_[1]);
  visit_real(path_, stored, [&]<class T>(const ferry::SharedTensor<T>& typed) {
    // A `std::function` must be copyable, and an access is not.
    using Access = decltype(typed.read(ferry::host()));
    convert_ = [in = std::make_shared<Access>(typed.read(ferry::host()))](
                   std::int64_t row, std::span<long double> out) {
      std::ranges::transform(in->span().subspan(row * out.size(), out.size()), out.begin(),
                             [](T value) { return static_cast<long double>(value); });
    };
  });
}

std::span<const long double> ExactRows::read(std::int64_t row) {
  convert_(row, row_);
  // The limit keeps squares, and sums of them, within the range of a `long double`.
  const auto is_finite = [](long double value) {
    return std::abs(value) <= std::numeric_limits<double>::max();
  };
  if (!std::ranges::all_of(row_, is_finite))
    throw refusal(path_, "row " + std::to_string(row) + " is not finite as float64");
  return row_;
}

}  // namespace input
