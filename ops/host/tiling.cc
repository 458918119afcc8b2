#include "ferry/ops/host/tiling.h"

#include <algorithm>
#include <numeric>

#include "ferry/ops/host/cpu.h"

namespace ferry::ops::cpu {
namespace {

using detail::Layout;
using detail::Op;

constexpr std::int64_t kTile = 1024;
/// A row up to this long is one tile, so that its later passes need not load or compute it again.
constexpr std::int64_t kResidentRow = 8192;
/// A fold along fewer columns spends its time on joining a vector's lanes.
constexpr std::int64_t kShortRow = 32;

std::int64_t parts_of(std::int64_t count, std::int64_t each) { return (count + each - 1) / each; }

std::int64_t size_of(const Layout::Axes& axes, std::int64_t first) {
  for (std::size_t i = 1; i < axes.size(); ++i) first *= axes[i].extent;
  return first;
}

/// Brings the longest axis to the front, unless the one there is `enough` for a tile.
void lead_with_longest(Layout::Axes& axes, std::int64_t enough) {
  if (axes[0].extent >= enough) return;
  const auto longest = std::ranges::max_element(axes, {}, &Layout::Axis::extent);
  std::rotate(axes.begin(), longest, longest + 1);
}

/// Roughly, in additions.
double cost_of(const detail::Program& program) {
  double cost = 0;
  for (const detail::Value& value : program.values) {
    const bool is_slow = (value.op >= Op::kSqrt && value.op <= Op::kErf) || value.op == Op::kGather;
    const bool is_slower = value.op == Op::kPow || value.op == Op::kFloorDivide ||
                           value.op == Op::kRemainder || value.op == Op::kUniform ||
                           value.op == Op::kNormal;
    cost += value.op == Op::kNumber ? 0 : is_slower ? 30 : is_slow ? 6 : 1;
  }
  return cost + static_cast<double>(program.outputs.size());
}

std::int64_t place(const Layout::Axes& axes, std::int64_t each, std::int64_t index,
                   std::size_t operands, Tiling::Offsets& offsets) {
  std::int64_t first = index * each;
  if (axes.size() > 1) {
    const std::int64_t parts = parts_of(axes[0].extent, each);
    first = index % parts * each;
    index /= parts;
  }
  for (std::size_t k = 0; k < operands; ++k) offsets[k] = first * axes[0].strides[k];
  for (std::size_t a = 1; a < axes.size(); index /= axes[a++].extent) {
    for (std::size_t k = 0; k < operands; ++k)
      offsets[k] += index % axes[a].extent * axes[a].strides[k];
  }
  return std::min(each, axes[0].extent - first);
}

}  // namespace

Tiling::Tiling(const Layout& layout, const detail::Program& program)
    : kept(layout.kept), folded(layout.folded), operands(layout.operands) {
  const bool folds = program.stages > 0;
  if (!folds && folded.size() > 1) {
    kept.assign(folded.begin() + 1, folded.end());
    folded.resize(1);
  }
  for (Layout::Axes* axes : {&kept, &folded}) {
    if (axes->empty()) axes->push_back({1, {}});
  }
  lead_with_longest(folded, kShortRow);
  const Axis& along = folded[0];
  // An operand whose rows are closer together than its columns should be read across them.
  const auto lies_across = [&](const Axis& axis, std::size_t k) {
    return axis.strides[k] != 0 && axis.strides[k] < along.strides[k];
  };
  bool is_transposed = false;
  for (const detail::Value& value : program.values) {
    if (value.op != Op::kTensor || is_transposed) continue;
    const auto closer = std::ranges::find_if(kept, [&](const Axis& axis) {
      return lies_across(axis, value.slot) && (folds || axis.extent >= 8);
    });
    is_transposed = closer != kept.end();
    if (is_transposed) std::rotate(kept.begin(), closer, closer + 1);
  }
  if (!is_transposed) lead_with_longest(kept, kTile / 4 / along.extent);
  is_across = folds && kept[0].extent > 1 &&
              (is_transposed || along.extent < (program.only_reduces ? kShortRow / 2 : kShortRow));

  threads = threads_for(static_cast<double>(layout.rows * layout.columns) * cost_of(program));

  const bool has_passes = folds && !program.only_reduces;
  if (is_across && along.extent >= kShortRow) {
    rows = std::min(kept[0].extent, kTile);
    // A band for each thread needs no partial results.
    const std::int64_t even =
        parts_of(kept[0].extent, parts_of(kept[0].extent, kTile * threads) * threads);
    if (even >= kTile / 4) rows = std::min(rows, parts_of(even, 16) * 16);
    columns = std::min(along.extent, kTile / rows);
  } else {
    // A cast or a plain reduction has so few tiles in the cache that they can be longer.
    const std::int64_t plain = program.values.size() <= 2 ? 4 * kTile : kTile;
    const std::int64_t longest = is_transposed ? std::max<std::int64_t>(32, kTile / kept[0].extent)
                                 : has_passes && along.extent <= kResidentRow ? kResidentRow
                                                                              : plain;
    columns = std::min(along.extent, longest);
    rows = std::clamp<std::int64_t>(kTile / columns, 1, kept[0].extent);
  }
  // A band that has several passes is one thread's, so each thread must get one.
  if (has_passes && size_of(kept, 1) < threads)
    rows = std::min(rows,
                    std::max<std::int64_t>(is_across ? 16 : 1, parts_of(kept[0].extent, threads)));
  bands = size_of(kept, parts_of(kept[0].extent, rows));
  tiles_in_band = size_of(folded, parts_of(along.extent, columns));
  if (program.only_reduces && threads > 1 && 4 * bands < 3 * parts_of(bands, threads) * threads)
    splits = std::min(tiles_in_band, threads / std::gcd(bands, threads));

  for (const Axis& axis : folded) {
    for (std::size_t k = 0; k < operands; ++k) varying |= std::uint32_t{axis.strides[k] != 0} << k;
  }
}

std::int64_t Tiling::place_band(std::int64_t band, Offsets& offsets) const {
  return place(kept, rows, band, operands, offsets);
}

std::int64_t Tiling::place_tile(std::int64_t tile, Offsets& offsets) const {
  return place(folded, columns, tile, operands, offsets);
}

}  // namespace ferry::ops::cpu
