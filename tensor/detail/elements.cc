#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

Footprint Elements::footprint_of(const ViewBase& view) {
  const std::size_t size = view.dtype().size;
  const std::span<const std::int64_t> extents = view.shape().extents();
  const std::span<const std::int64_t> strides = view.strides_.values();
  const auto repeat_of = [&](std::size_t axis) {
    return Repeat{static_cast<std::size_t>(extents[axis]), strides[axis] * size};
  };
  Footprint bytes({view.offset_, view.offset_ + size});
  // Unless the view is permuted, its axes are already in order. Sorting them anyway would slow a
  // small launch measurably.
  if (std::ranges::is_sorted(strides, std::greater())) {
    for (std::size_t axis = extents.size(); axis-- > 0;) bytes.repeat(repeat_of(axis));
    return bytes;
  }
  boost::container::small_vector<Repeat, 6> axes;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) axes.push_back(repeat_of(axis));
  std::ranges::sort(axes, {}, &Repeat::stride);
  for (const Repeat& axis : axes) bytes.repeat(axis);
  return bytes;
}

void Elements::packed_strides(const ViewBase& view, const Footprint& extent,
                              std::span<std::int64_t> strides) noexcept {
  std::ranges::copy(view.strides_.values(), strides.begin());
  if (extent.is_contiguous()) return;
  const std::size_t size = view.dtype().size;
  FERRY_CHECK_THAT(extent.width() % size == 0, "the rows of a window are whole elements");
  for (std::int64_t& stride : strides)
    stride = static_cast<std::int64_t>(extent.packed_stride(stride * size) / size);
}

AnyView Elements::view_of(std::shared_ptr<Storage> storage, const Footprint& bytes) {
  std::vector<std::int64_t> extents{static_cast<std::int64_t>(bytes.width())}, strides{1};
  for (const auto [count, stride] : bytes.repeats()) {
    extents.insert(extents.begin(), static_cast<std::int64_t>(count));
    strides.insert(strides.begin(), static_cast<std::int64_t>(stride));
  }
  AnyView view;
  view.storage_ = std::move(storage);
  view.offset_ = bytes.offset();
  view.dtype_ = DType::kUInt8;
  restride(view, Shape(extents), strides);
  return view;
}

void Elements::restride(ViewBase& view, Shape shape, std::span<const std::int64_t> strides) {
  Strides kept;
  // An axis of one index may come with any stride, even a negative one.
  std::ranges::transform(
      strides, shape.extents(), kept.resize(strides.size()).begin(),
      [](std::int64_t stride, std::int64_t extent) { return extent == 1 ? 1 : stride; });
  view.become(std::move(shape), std::move(kept));
}

}  // namespace ferry::detail
