// A Ferry view together with the model's idea of it.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>

#include "ferry/ferry.h"
#include "tests/model/layout.h"
#include "tests/model/report.h"

namespace ferry::model {

using Value = std::uint32_t;
using Tensor = SharedTensor<Value>;

/// What the model knows of one element. The masks have a bit for each device, the host's first.
struct Element {
  /// Just written on `device`.
  static Element written_on(std::size_t device, Value value) {
    const auto bit = static_cast<std::uint8_t>(1U << device);
    return {value, true, false, bit, bit};
  }
  bool is_sure() const { return written && !maybe_lost; }

  Value value = 0;
  bool written = false;
  bool maybe_lost = false;  // An abandoned write may have spoilt its only copy.
  std::uint8_t surely_on = 0;
  std::uint8_t maybe_on =
      0;  // The host's bit means nothing: any eviction or detour may copy there.
};

inline constexpr std::size_t kMostDevices = 8;

/// Each function that derives a view does so on both sides, and checks that they agree.
struct View {
  View block(const Axes& begin, const Axes& extents) const;
  /// Indices [begin, begin + extent) of one axis.
  View narrowed(int axis, std::int64_t begin, std::int64_t extent) const;
  View permuted(const Axes& order) const;
  /// Nothing if no strides describe the result, which Ferry must then refuse.
  std::optional<View> reshaped(const Axes& shape) const;
  /// With axes of extent 1 in front, up to that rank.
  View padded(int rank) const;

  /// Calls `action` with the `SharedTensor` or the `TensorView`.
  template <class Action>
  void with_handle(Action action) const {
    as_tensor&& handle.is_dense() ? action(Tensor::from_dense(handle)) : action(handle);
  }

  template <class Visit>
  void for_each_element(Visit visit) const {
    for_each(layout, [&](std::int64_t position) { visit(model[position]); });
  }

  TensorView<Value> handle;
  Layout layout;             // In the storage.
  Layout frame = layout;     // The shape of which this is a box, perhaps permuted.
  Element* model = nullptr;  // The storage's elements, by position.
  int tensor = -1;           // Which of the thread's tensors it is of, for the trace.
  bool as_tensor = false;    // Whether to use it as a `SharedTensor` where it is dense.
};

/// Whether they share an element. Checks Ferry's `overlaps` and `aliases` on the way.
bool overlap(const View& a, const View& b);

/// Where an access to `view` finds the elements, from its `data()`.
template <class T>
Layout layout_in(const Access<T>& access, const View& view) {
  Layout layout{0, view.layout.extents, {view.layout.rank()}};
  if (layout.size() == 0) return layout;
  for (int axis = 0; axis < layout.rank(); ++axis) layout.strides[axis] = access.stride(axis);
  require(layout.is_dense() || !view.handle.is_dense(), "a dense view got strides ",
          layout.strides);
  return layout;
}

std::ostream& operator<<(std::ostream& out, const View& view);

}  // namespace ferry::model
