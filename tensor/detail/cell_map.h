// The state of every byte of one copy, as runs of bytes with equal state.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <utility>

#include "ferry/framework/detail/timeline.h"
#include "ferry/tensor/detail/range.h"

namespace ferry::detail {

struct Cell {
  /// Holds the newest value, or will once `write` is done.
  bool current = false;
  /// `write` is a transfer from another copy, so its failure loses nothing.
  bool fetched = false;
  Stamp write;
  /// Since `write`. A stream that is here has waited for `write`.
  Stamps reads;

  bool operator==(const Cell&) const = default;
};

/// Every range passed in is clipped to the extent.
class CellMap {
 public:
  CellMap(Range extent, Cell initial);
  CellMap(const CellMap&) = delete;
  CellMap& operator=(const CellMap&) = delete;

  std::size_t size() const noexcept { return runs_.size(); }

  /// Whether `test(cell)` holds throughout `range`.
  template <class Test>
  bool all(Range range, Test test) const {
    range = range.clip(extent_);
    if (range.empty()) return true;
    for (auto it = find(range.begin);; ++it) {
      if (!test(it->second.cell)) return false;
      if (it->first >= range.end) return true;
    }
  }

  /// Calls `visitor(piece, cell)` in order.
  template <class Visitor>
  void visit(Range range, Visitor visitor) const {
    range = range.clip(extent_);
    if (range.empty()) return;
    for (auto it = find(range.begin);; ++it) {
      visitor(range.clip({it->second.begin, it->first}), it->second.cell);
      if (it->first >= range.end) return;
    }
  }

  /// Applies `change(cell)` wherever `needs(cell)`. If it throws, part of the range is changed.
  template <class Needs, class Change>
  void update(Range range, Needs needs, Change change) {
    range = range.clip(extent_);
    if (range.empty()) return;
    bool changed = false;
    for (auto it = find(range.begin);; ++it) {
      Cell& cell = it->second.cell;
      // A run that only finished work sets apart from the result need not be split.
      if (!range.contains({it->second.begin, it->first})) cell.reads.forget_done();
      if (needs(std::as_const(cell))) {
        if (it->second.begin < range.begin) split(it, range.begin);
        if (it->first > range.end) it = split(it, range.end);
        change(it->second.cell);
        changed = true;
      }
      if (it->first >= range.end) break;
    }
    if (changed && runs_.size() > 1) tidy(range);
  }

  /// Makes the range one run.
  void assign(Range range, Cell cell);

 private:
  struct Run {
    std::size_t begin;
    Cell cell;
  };
  using Runs = std::map<std::size_t, Run>;  // By end, so that one search finds a byte's run.

  /// The run that holds a byte. Lists of ranges are walked in order, so it is often just ahead.
  Runs::iterator find(std::size_t at) const noexcept {
    if (!index_.empty() && (at < near_->second.begin || at >= near_->first)) {
      const auto indexed = slot_for(at);
      if (indexed != runs_.end()) near_ = indexed;
    }
    if (near_->second.begin <= at) {
      for (int steps = 0; steps < 4; ++steps, ++near_) {
        if (at < near_->first) return near_;
      }
    }
    return near_ = runs_.upper_bound(at);
  }

  Runs::iterator& slot_for(std::size_t at) const noexcept {
    return index_[(at - extent_.begin) >> index_shift_];
  }
  void move_begin(Runs::iterator run, std::size_t begin) noexcept;
  void rebuild_index();

  /// Returns the part before `at`.
  Runs::iterator split(Runs::iterator run, std::size_t at);
  void tidy(Range changed);
  void merge(Range range) noexcept;

  Range extent_;
  mutable Runs runs_;
  mutable Runs::iterator near_;
  // Once the tree is too large for the cache: for each stretch of bytes, a run that begins in it.
  mutable std::vector<Runs::iterator> index_;
  int index_shift_ = 0;
  // Slices split and merge again and again; these spare the allocator.
  std::array<Runs::node_type, 4> spares_;
  std::size_t spare_count_ = 0;
  Runs retired_;
  std::size_t compact_at_;
};

}  // namespace ferry::detail
