#include "ferry/ops/detail/layout.h"

#include <algorithm>

namespace ferry::ops::detail {
namespace {

using Axes = Layout::Axes;
using ferry::detail::Mode;

/// Operands may have fewer axes than the task, and are aligned with its last ones.
std::int64_t extent_from_last(const Shape& shape, std::size_t back) {
  return back < shape.rank() ? shape.extents()[shape.rank() - 1 - back] : 1;
}

void place_position(const Region& region, int counted, std::size_t operand, Axes& axes,
                    Layout::Extra& extra) {
  std::int64_t stride = 1;
  for (std::size_t back = 0; back < axes.size(); ++back) {
    const bool counts = counted == kAllAxes || std::cmp_equal(counted, back) ||
                        (counted == kFoldedAxes && extent_from_last(*region.whole_kept, back) == 1);
    axes[back].strides[operand] = counts ? stride : 0;
    if (!counts) continue;
    if (!region.origin.empty()) extra.first += stride * region.origin[axes.size() - 1 - back];
    stride *= extent_from_last(region.whole, back);
  }
}

void place_tensor(const OpenTask& open, const Input& input, std::size_t operand, Axes& axes,
                  Layout::Extra& extra) {
  const std::span<const std::int64_t> extents = input.view->shape().extents();
  Small<std::int64_t, 8> strides(extents.size(), boost::container::default_init);
  open.strides(operand, {strides.data(), strides.size()});
  for (std::size_t back = 0; back < axes.size(); ++back) {
    const std::size_t axis = extents.size() - 1 - back;
    const bool is_gathered = std::cmp_equal(input.axis, back);
    if (is_gathered) extra = {0, strides[axis], extents[axis]};
    const bool moves = back < extents.size() && extents[axis] != 1 && !is_gathered;
    axes[back].strides[operand] = moves ? strides[axis] : 0;
  }
}

/// Sorts axes by stride. Two axes are compared by the first of the `leaders` (operands, in order of
/// priority) that has a stride along both.
void sort(Axes& axes, std::span<const std::size_t> leaders) {
  const auto comes_before = [&](const Layout::Axis& a, const Layout::Axis& b) {
    for (const std::size_t operand : leaders) {
      if (a.strides[operand] != 0 && b.strides[operand] != 0)
        return a.strides[operand] < b.strides[operand];
    }
    return false;
  };
  // An insertion sort: if operands disagree, this is not the strict weak order that `std::sort`
  // needs.
  for (std::size_t i = 1; i < axes.size(); ++i) {
    for (std::size_t j = i; j > 0 && comes_before(axes[j], axes[j - 1]); --j)
      std::swap(axes[j], axes[j - 1]);
  }
}

void join(Axes& axes, std::size_t operands) {
  if (axes.empty()) return;
  std::size_t last = 0;
  for (std::size_t next = 1; next < axes.size(); ++next) {
    bool continues = true;
    for (std::size_t k = 0; k < operands; ++k)
      continues &= axes[next].strides[k] == axes[last].strides[k] * axes[last].extent;
    if (continues) {
      axes[last].extent *= axes[next].extent;
    } else if (++last != next) {
      axes[last] = axes[next];
    }
  }
  axes.resize(last + 1, boost::container::default_init);
}

}  // namespace

OpenTask::OpenTask(const Where& where, const Task& task, const AnyTensor* scratch)
    : all_(where, list(task, scratch)) {}

std::span<const ferry::detail::Operand> OpenTask::list(const Task& task, const AnyTensor* scratch) {
  std::uint8_t count = 0;
  for (std::size_t k = 0; k <= task.operands.size(); ++k) {
    const ferry::detail::HandleBase* handle = scratch;
    if (k < task.operands.size()) handle = task.operands[k].view;
    if (!handle) continue;
    places_[k] = count;
    requests_[count++] = {handle, k < task.first_output() ? Mode::kRead : Mode::kWriteOnly};
  }
  return {requests_, count};
}

Layout::Layout(const Task& task, const OpenTask& open) : operands(task.operands.size()) {
  const Region& region = task.region;
  const bool folds = task.program->stages > 0;
  Axes all(region.shape.rank(), boost::container::default_init);
  // A fold should read in the order of memory, and other work should write in it.
  Small<std::size_t, kMostOperands> leaders;
  bool are_dense = true;
  for (std::size_t i = 0; i < operands; ++i) {
    const std::size_t k = folds ? i : operands - 1 - i;
    const Input& operand = task.operands[k];
    extras[k] = {};
    if (operand.view) {
      place_tensor(open, operand, k, all, extras[k]);
      leaders.push_back(k);
      are_dense &= operand.view->is_dense();
    } else {
      place_position(region, operand.axis, k, all, extras[k]);
    }
  }
  for (std::size_t back = 0; back < all.size(); ++back) {
    const std::int64_t extent = extent_from_last(region.shape, back);
    if (extent == 1) continue;
    all[back].extent = extent;
    const bool is_kept = folds && extent_from_last(*region.kept, back) != 1;
    (is_kept ? kept : folded).push_back(all[back]);
    (is_kept ? rows : columns) *= extent;
  }
  sort(folded, {leaders.data(), leaders.size()});
  sort(kept, {leaders.data(), leaders.size()});
  // A view may be given compact memory, in which axes could be merged that cannot be merged in the
  // whole tensor. The order of a sum must not depend on which memory the view got.
  if (are_dense || !folds) join(folded, operands);
  join(kept, operands);
}

bool Layout::varies_in_row(std::size_t operand) const {
  return std::ranges::any_of(folded, [&](const Axis& axis) { return axis.strides[operand] != 0; });
}

}  // namespace ferry::ops::detail
