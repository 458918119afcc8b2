#include "tests/model/room.h"

#include <algorithm>

namespace ferry::model {
namespace {

using Group = std::vector<const View*>;

std::uint64_t rounded_bytes(std::int64_t elements) {
  return (elements * sizeof(Value) + 255) / 256 * 256;
}

/// The elements of the smallest box that holds them all, if they are boxes of one shape. Otherwise
/// every position from their first to their last.
std::int64_t bounding_size(const Group& group) {
  const View& head = *group.front();
  const auto all = [&](auto holds) { return std::ranges::all_of(group, holds); };
  if (all([&](const View* view) { return view->layout == head.layout; })) return head.layout.size();

  const bool one_shape = all([&](const View* view) { return view->frame == head.frame; });
  const auto corner = [&](std::int64_t position) {
    return one_shape ? head.frame.indices_of(position) : Axes{1, {position}};
  };
  Axes low = corner(head.layout.offset);
  Axes high = low;
  for (const View* view : group) {
    const Axes first = corner(view->layout.offset);
    const Axes last = corner(view->layout.last());
    for (int axis = 0; axis < low.rank; ++axis) {
      low[axis] = std::min(low[axis], first[axis]);
      high[axis] = std::max(high[axis], last[axis]);
    }
  }
  std::int64_t size = 1;
  for (int axis = 0; axis < low.rank; ++axis) size *= high[axis] - low[axis] + 1;
  return size;
}

}  // namespace

std::uint64_t room_for(const std::vector<const View*>& operands) {
  std::vector<Group> groups;
  for (const View* operand : operands) {
    Group joined{operand};
    const auto meets = [&](const View* other) { return overlap(*operand, *other); };
    std::vector<Group> apart;
    for (Group& group : groups) {
      if (std::ranges::any_of(group, meets)) {
        joined.insert(joined.end(), group.begin(), group.end());
      } else {
        apart.push_back(std::move(group));
      }
    }
    groups = std::move(apart);
    groups.push_back(std::move(joined));
  }
  std::uint64_t bytes = 0;
  for (const Group& group : groups) bytes += rounded_bytes(bounding_size(group));
  return bytes;
}

std::uint64_t room_to_copy(const View& from, const View& to) {
  return room_for({&from, &to}) + (overlap(from, to) ? rounded_bytes(from.layout.size()) : 0);
}

}  // namespace ferry::model
