#include "tests/model/layout.h"

#include <algorithm>
#include <numeric>
#include <ostream>
#include <vector>

namespace ferry::model {
namespace {

std::vector<std::int64_t> positions(const Layout& layout) {
  std::vector<std::int64_t> all;
  all.reserve(layout.size());
  for_each(layout, [&](std::int64_t position) { all.push_back(position); });
  return all;
}

}  // namespace

std::int64_t Axes::product() const {
  return std::accumulate(values.begin(), values.begin() + rank, std::int64_t{1}, std::multiplies());
}

Axes Axes::permuted(const Axes& order) const {
  Axes result{rank};
  for (int axis = 0; axis < rank; ++axis) result[axis] = values[order[axis]];
  return result;
}

void Axes::insert(int axis, std::int64_t value) {
  for (int i = rank++; i > axis; --i) values[i] = values[i - 1];
  values[axis] = value;
}

void Axes::erase(int axis) {
  for (int i = axis; i + 1 < rank; ++i) values[i] = values[i + 1];
  values[--rank] = 0;
}

Layout Layout::dense(const Axes& extents) {
  Layout layout{0, extents, {extents.rank}};
  std::int64_t stride = 1;
  for (int axis = extents.rank - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    stride *= extents[axis];
  }
  return layout;
}

std::int64_t Layout::last() const {
  std::int64_t position = offset;
  for (int axis = 0; axis < rank(); ++axis) position += (extents[axis] - 1) * strides[axis];
  return position;
}

bool Layout::is_dense() const {
  const Layout wanted = dense(extents);
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents[axis] > 1 && strides[axis] != wanted.strides[axis]) return size() == 0;
  }
  return true;
}

Axes Layout::indices_of(std::int64_t position) const {
  Axes indices{rank()};
  for (std::int64_t rest = position - offset; rest > 0;) {
    int longest = -1;
    for (int axis = 0; axis < rank(); ++axis) {
      if (extents[axis] == 1 || strides[axis] > rest) continue;
      if (longest < 0 || strides[axis] > strides[longest]) longest = axis;
    }
    indices[longest] = rest / strides[longest];
    rest %= strides[longest];
  }
  return indices;
}

std::optional<Layout> Layout::reshaped(const Axes& shape) const {
  Layout result = dense(shape);
  result.offset = offset;
  if (is_dense()) return result;
  // Only one stride can be right for each axis: the distance to the element one step along it.
  const std::vector<std::int64_t> all = positions(*this);
  for (int axis = 0; axis < shape.rank; ++axis)
    result.strides[axis] = shape[axis] == 1 ? 1 : all[result.strides[axis]] - offset;
  if (positions(result) != all) return std::nullopt;
  return result;
}

bool overlap(const Layout& a, const Layout& b) {
  if (a.size() == 0 || b.size() == 0 || a.last() < b.offset || b.last() < a.offset) return false;
  std::vector<char> in_a(std::max(a.last(), b.last()) + 1);
  for_each(a, [&](std::int64_t position) { in_a[position] = 1; });
  bool found = false;
  for_each(b, [&](std::int64_t position) { found |= in_a[position] != 0; });
  return found;
}

bool same_order(const Layout& a, const Layout& b) {
  return a.offset == b.offset && a.size() == b.size() && positions(a) == positions(b);
}

std::ostream& operator<<(std::ostream& out, const Axes& axes) {
  out << '[';
  for (int axis = 0; axis < axes.rank; ++axis) out << (axis == 0 ? "" : ", ") << axes[axis];
  return out << ']';
}

}  // namespace ferry::model
