#include "ferry/tensor/detail/binding.h"

#include <vector>

#include "ferry/tensor/detail/claims/hidden_wait.h"
#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

void set_hidden_wait(void* (*begin)() noexcept, void (*end)(void*) noexcept) noexcept {
  HiddenWait::begin = begin;
  HiddenWait::end = end;
}

const void* storage_key(const HandleBase& handle) noexcept {
  return Elements::owner_of(handle).get();
}

std::size_t handle_count(const HandleBase& handle) noexcept {
  return Elements::owner_of(handle).use_count();
}

bool is_borrowed(const HandleBase& handle) noexcept {
  const std::shared_ptr<Storage>& storage = Elements::owner_of(handle);
  return storage && storage->is_borrowed();
}

AnyView stepped(AnyView view, std::span<const std::int64_t> steps) {
  std::vector extents(view.shape().extents().begin(), view.shape().extents().end());
  std::vector<std::int64_t> strides(extents.size());
  // With a contiguous extent, this gives the view's own strides.
  Elements::strides_in(view, Range{0, 1}, strides);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 0) continue;
    extents[axis] = (extents[axis] - 1) / steps[axis] + 1;
    if (extents[axis] > 1) strides[axis] *= steps[axis];
  }
  Elements::restride(view, Shape(extents), strides);
  return view;
}

}  // namespace ferry::detail
