// The values in a `CellMap`, and the walk over those that a footprint touches.
#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "ferry/tensor/detail/state/cell.h"
#include "ferry/tensor/detail/state/runs.h"

namespace ferry::detail {

struct CellNode;
/// Many runs share one node, which is copied before it is changed. The count needs no atomics,
/// because a node stays within one map.
using CellRef = boost::intrusive_ptr<CellNode>;

/// Gives each byte a cell. A uniform node gives every byte the same cell. Any other node is a
/// pattern: it looks up `b % period()` in `runs`, and asks that run's node for the cell of `b %
/// period()`.
///
/// So the rows of a tile are one run, whose value is a pattern with the matrix's pitch as its
/// period, and that pattern has a run for the tile's columns. A box of rank 3 nests once more.
struct CellNode : boost::intrusive_ref_counter<CellNode, boost::thread_unsafe_counter> {
  explicit CellNode(Cell everywhere) : cell(std::move(everywhere)) {}
  CellNode(std::size_t period, CellRef value) : runs(period, std::move(value)) {}

  bool is_uniform() const noexcept { return runs.size() == 0; }
  std::size_t period() const noexcept { return runs.end(); }

  Cell cell;
  Runs<CellRef> runs;
  /// Lets a walk over the whole map visit a shared node only once.
  std::uint64_t last_walk = 0;
};

/// Whether they are built alike, and so give every byte the same cell.
bool same_cells(const CellRef& a, const CellRef& b) noexcept;

/// Whether `test` holds for each uniform node that gives a byte of `footprint` its cell.
bool all_cells(CellNode& node, const Footprint& footprint, FunctionRef<bool(CellNode&)> test);

/// Adds to `pieces` the parts of `footprint` whose cell passes `test`.
void select_cells(CellNode& node, const Footprint& footprint, FunctionRef<bool(const Cell&)> test,
                  Pieces& pieces);

/// Divides `footprint` into pieces that have one cell each.
void visit_cells(CellNode& node, const Footprint& footprint,
                 FunctionRef<void(const Footprint&, const Cell&)> visitor);

}  // namespace ferry::detail
