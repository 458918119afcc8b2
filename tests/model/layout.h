// Where a view's elements lie, worked out plainly and with no help from Ferry.
#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <span>

namespace ferry::model {

inline constexpr int kMostAxes = 5;

/// A number for each axis.
struct Axes {
  std::int64_t& operator[](int axis) { return values[axis]; }
  std::int64_t operator[](int axis) const { return values[axis]; }
  std::span<const std::int64_t> span() const { return std::span(values).first(rank); }
  std::int64_t product() const;
  /// Element `i` of the result is element `order[i]` of this.
  Axes permuted(const Axes& order) const;
  void insert(int axis, std::int64_t value);
  void erase(int axis);
  bool operator==(const Axes&) const = default;

  int rank = 0;
  std::array<std::int64_t, kMostAxes> values{};
};

/// An element's position is `offset` plus its indices times `strides`, all counted in elements.
struct Layout {
  /// Row-major, from position 0.
  static Layout dense(const Axes& extents);

  int rank() const { return extents.rank; }
  std::int64_t size() const { return extents.product(); }
  /// The position of the last element, if there is one.
  std::int64_t last() const;
  bool is_dense() const;
  /// The indices of the element at `position`.
  Axes indices_of(std::int64_t position) const;
  /// The same elements in the same order, or nothing if no strides describe them in that shape.
  std::optional<Layout> reshaped(const Axes& shape) const;
  bool operator==(const Layout&) const = default;

  std::int64_t offset = 0;
  Axes extents;
  Axes strides;
};

/// Calls `visit(position in a, position in b)` in row-major order. The two have one shape.
template <class Visit>
void for_each_pair(const Layout& a, const Layout& b, Visit visit) {
  if (a.size() == 0) return;
  const int inner = a.rank() - 1;
  const std::int64_t count = a.extents[inner];
  Axes index;
  std::int64_t in_a = a.offset;
  std::int64_t in_b = b.offset;
  for (int axis = 0; axis >= 0;) {
    for (std::int64_t i = 0; i < count; ++i)
      visit(in_a + i * a.strides[inner], in_b + i * b.strides[inner]);
    for (axis = inner - 1; axis >= 0; --axis) {
      const std::int64_t step = index[axis] + 1 < a.extents[axis] ? 1 : -index[axis];
      index[axis] += step;
      in_a += step * a.strides[axis];
      in_b += step * b.strides[axis];
      if (step == 1) break;
    }
  }
}

template <class Visit>
void for_each(const Layout& layout, Visit visit) {
  for_each_pair(layout, layout, [&](std::int64_t position, std::int64_t) { visit(position); });
}

/// Whether they share a position.
bool overlap(const Layout& a, const Layout& b);
/// Whether they have the same positions in the same order.
bool same_order(const Layout& a, const Layout& b);

/// Such as "[4, 2]".
std::ostream& operator<<(std::ostream& out, const Axes& axes);

}  // namespace ferry::model
