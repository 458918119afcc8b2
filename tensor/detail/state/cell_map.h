// The state of every byte of a storage in one copy.
#pragma once

#include <array>
#include <span>

#include "ferry/tensor/detail/state/cell_node.h"

namespace ferry::detail {

/// Exact for any mix of footprints. Its size, and the cost of a call, depend on the number of boxes
/// that differ and not on their rows. Only where boxes with unrelated pitches cross does it fall
/// back to a run for each row. See "Cells" in docs/architecture.md.
class CellMap {
 public:
  using Test = FunctionRef<bool(const Cell&)>;
  using Change = FunctionRef<void(Cell&)>;

  /// All `size` bytes are stale.
  explicit CellMap(std::size_t size) : size_(size), root_(new CellNode(Cell{})) {}
  CellMap(const CellMap&) = delete;
  CellMap& operator=(const CellMap&) = delete;

  /// The cell of all of `range` if it lies in one uniform run, else null. This is the hot path.
  [[gnu::always_inline]] const Cell* uniform(Range range) const noexcept {
    if (root_->is_uniform()) return &root_->cell;
    const auto at = root_->runs.find(range.begin);
    const CellNode& node = *root_->runs.value(at);
    return node.is_uniform() && range.end <= root_->runs.range(at).end ? &node.cell : nullptr;
  }

  /// Whether `test(cell)` holds throughout. It may be called more than once for a cell.
  template <class Predicate>
  bool all(const Footprint& footprint, Predicate test) const {
    if (const Cell* cell = uniform(footprint.hull())) return test(*cell);
    return all_cells(*root_, footprint, [&](const CellNode& node) { return test(node.cell); });
  }

  /// Divides `footprint` into pieces, and calls `visitor(piece, cell)` for each.
  template <class Visitor>
  void visit(const Footprint& footprint, Visitor visitor) const {
    if (const Cell* cell = uniform(footprint.hull())) return visitor(footprint, *cell);
    visit_cells(*root_, footprint, visitor);
  }

  /// Adds to `pieces` the parts of `footprint` whose cell passes `test`.
  void select(const Footprint& footprint, Test test, Pieces& pieces) const {
    select_cells(*root_, footprint, test, pieces);
  }
  Pieces select(const Footprint& footprint, Test test) const {
    Pieces pieces;
    select(footprint, test, pieces);
    return pieces;
  }

  /// About how many steps a walk over all of it takes.
  std::size_t run_count() const noexcept { return root_->runs.size(); }

  /// Calls `visitor` for every cell at least once. Allocates nothing.
  void for_each(FunctionRef<void(const Cell&)> visitor) const;

  /// Applies `change(cell)` wherever `needs(cell)`. Cells that are alike may share one call. If it
  /// throws, only some of the bytes are changed.
  template <class Needs, class Changer>
  void update(std::span<const Footprint> pieces, const Needs& needs, const Changer& change) {
    if (pieces.empty() || (root_->is_uniform() && !needs(std::as_const(root_->cell)))) return;
    if (root_->is_uniform() && pieces.front().width() == size_ && root_->use_count() == 1)
      return change(root_->cell);
    update_runs(pieces, needs, change);
  }

  /// The number of runs, for tests.
  std::size_t weight() const;

 private:
  class Update;

  void update_runs(std::span<const Footprint> pieces, Test needs, Change change);
  /// Forgets finished work, so that runs which differed only in that become one.
  void tidy() noexcept;

  static constexpr std::size_t kLeastGrowthBeforeTidying = 64;

  std::size_t size_;
  /// Uniform, or a pattern whose one period is the whole storage.
  CellRef root_;
  /// The cells that were made last. Fragments that are changed one by one can then share a node.
  std::array<CellRef, 4> recent_;
  /// Runs may be added this many more times before the next `tidy`.
  std::ptrdiff_t allowance_ = kLeastGrowthBeforeTidying;
  /// Numbers the walks over all nodes, for `CellNode::last_walk`.
  mutable std::uint64_t walks_ = 0;
};

}  // namespace ferry::detail
