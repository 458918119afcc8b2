#include "tests/model/commons.h"

#include <optional>

#include "tests/model/choices.h"

namespace ferry::model {
namespace {

// The elements start further apart than any sum, so one in the wrong place is noticed.
constexpr Value kSpacing = 1'000'003;
constexpr Value kLargestAmount = 100;

// Only Ferry's guards order the threads. Stronger atomics would hide its races from a sanitizer.
constexpr auto kRelaxed = std::memory_order_relaxed;

/// Returns false if the device had no room, which other threads' guards and budgets can cause.
template <class Action>
bool if_room(const Place& place, Action action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory || place.device == 0) throw;
    return false;
  }
}

View dense_view(const Axes& shape, std::string name) {
  return {Tensor(Shape(shape.span()), std::move(name)), Layout::dense(shape)};
}

std::vector<Value> read_on_host(const View& view) {
  std::vector<Value> values;
  const auto in = view.handle.read(host());
  for_each(layout_in(in, view), [&](std::int64_t at) { values.push_back(in.data()[at]); });
  return values;
}

}  // namespace

Commons::Commons(bool one_shape)
    : one_shape_(one_shape), whole_(dense_view({3, {2, 10, kPlane / 10}}, "commons")) {
  compute({host(), 0, {}}, nullptr, whole_, {.slope = kSpacing});
}

View Commons::random_box(Dice& dice) const {
  static constexpr std::array<Axes, 4> kShapes{
      {{2, {2, kPlane}}, {3, {2, 5, 24}}, {3, {2, 24, 5}}, {4, {2, 4, 10, 3}}}};
  const View shaped =
      one_shape_ || dice.one_in(3) ? whole_ : *whole_.reshaped(kShapes[dice.below(kShapes.size())]);
  Axes begin{shaped.layout.rank()};
  Axes extents = shaped.layout.extents;
  for (int axis = 1; axis < extents.rank; ++axis) {
    const std::int64_t extent = dice.between(1, extents[axis]);
    begin[axis] = dice.between(0, extents[axis] - extent);
    extents[axis] = extent;
  }
  const View box = shaped.block(begin, extents);
  return dice.one_in(3) ? box.permuted(random_order(dice, extents.rank)) : box;
}

void Commons::add(const Place& place, Dice& dice, const Trace& trace) {
  View box = random_box(dice);
  // A second operand makes threads wait for two boxes at once, in any order.
  std::optional<View> also_read;
  if (dice.one_in(3)) {
    also_read = random_box(dice).padded(box.layout.rank());
    box = box.padded(also_read->layout.rank());
    trace("  reads ", *also_read);
  }
  const auto amount = static_cast<Value>(dice.between(1, kLargestAmount));
  trace("  adds ", amount, " to ", box);
  const auto count = [&](SharedSums& sums, Value change) {
    for_each(box.layout, [&](std::int64_t position) {
      if (position < kPlane) sums[position].fetch_add(change, kRelaxed);
    });
  };
  count(begun_, amount);
  const bool added = if_room(place, [&] {
    compute(place, also_read ? &*also_read : nullptr, box, {.keep = 1, .add = amount, .slope = 0});
  });
  added ? count(ended_, amount) : count(begun_, -amount);
}

void Commons::check(const Place& place, Dice& dice, const Trace& trace) const {
  const View box = random_box(dice);
  trace("  reads ", box);
  const Sums least = snapshot(ended_);
  if (place.device == 0 && dice.one_in(2)) {
    const std::vector<Value> seen = read_on_host(box);
    return check_values(box, seen, least, snapshot(begun_));
  }
  // What a device sees is copied to a tensor that no other thread knows.
  const View copy = dense_view(box.layout.extents, "a copy of the commons");
  const bool copied = if_room(place, [&] {
    dice.one_in(2) ? copy.handle.copy_from(place.stream, box.handle)
                   : compute(place, &box, copy, {.take = 1, .slope = 0});
  });
  const Sums most = snapshot(begun_);
  if (copied) check_values(box, read_on_host(copy), least, most);
}

void Commons::move(const Place& place, Dice& dice, const Trace& trace) const {
  if (place.device != 0 && dice.one_in(3)) {
    trace("  drops it");
    return whole_.handle.drop(place.stream.device());
  }
  const View box = random_box(dice);
  trace("  prefetches ", box);
  if_room(place, [&] { box.handle.prefetch(place.stream); });
}

void Commons::check_totals() const {
  const Sums sums = snapshot(ended_);
  check_values(whole_, read_on_host(whole_), sums, sums);
}

Commons::Sums Commons::snapshot(const SharedSums& sums) {
  Sums copy{};
  for (int i = 0; i < kPlane; ++i) copy[i] = sums[i].load(kRelaxed);
  return copy;
}

void Commons::check_values(const View& box, const std::vector<Value>& seen, const Sums& least,
                           const Sums& most) {
  std::array<std::optional<Value>, kPlane> in_other_plane;
  auto value = seen.begin();
  for_each(box.layout, [&](std::int64_t position) {
    const Value sum = *value++ - static_cast<Value>(position) * kSpacing;
    const std::int64_t i = position % kPlane;
    require(least[i] <= sum && sum <= most[i], "element ", position, " of the commons has gained ",
            sum, ", which is not between ", least[i], " and ", most[i]);
    require(in_other_plane[i].value_or(sum) == sum, "element ", position,
            " of the commons shows half of an update");
    in_other_plane[i] = sum;
  });
}

}  // namespace ferry::model
