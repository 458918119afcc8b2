#include "ferry/tensor/detail/cell_map.h"

#include <bit>

namespace ferry::detail {
namespace {

constexpr std::size_t kRunsBetweenCompactions = 64;
constexpr std::size_t kRunsWorthAnIndex = 4096;

template <class Iterator>
bool within(Iterator from, Iterator to, std::size_t steps) {
  while (from != to && steps-- > 0) ++from;
  return from == to;
}

}  // namespace

CellMap::CellMap(Range extent, Cell initial)
    : extent_(extent), compact_at_(kRunsBetweenCompactions) {
  near_ = runs_.emplace(extent.end, Run{extent.begin, std::move(initial)}).first;
}

CellMap::Runs::iterator CellMap::split(Runs::iterator run, std::size_t at) {
  Runs::iterator before;
  if (spare_count_ == 0 && retired_.empty()) {
    before = runs_.emplace_hint(run, at, run->second);
  } else {
    Runs::node_type node =
        spare_count_ != 0 ? std::move(spares_[--spare_count_]) : retired_.extract(retired_.begin());
    node.key() = at;
    node.mapped() = run->second;
    before = runs_.insert(run, std::move(node));
  }
  move_begin(run, at);
  if (!index_.empty()) slot_for(before->second.begin) = before;
  return before;
}

void CellMap::move_begin(Runs::iterator run, std::size_t begin) noexcept {
  if (!index_.empty()) {
    if (slot_for(run->second.begin) == run) slot_for(run->second.begin) = runs_.end();
    slot_for(begin) = run;
  }
  run->second.begin = begin;
}

void CellMap::rebuild_index() {
  index_ = std::vector<Runs::iterator>();
  if (runs_.size() < kRunsWorthAnIndex) return;
  // With room for the runs that come before the next compaction.
  index_shift_ = std::bit_width(extent_.size() / (4 * runs_.size()));
  index_.assign((extent_.size() >> index_shift_) + 1, runs_.end());
  for (auto it = runs_.begin(); it != runs_.end(); ++it) slot_for(it->second.begin) = it;
}

void CellMap::assign(Range range, Cell cell) {
  index_.clear();
  auto first = find(range.begin);
  if (first->second.begin < range.begin) split(first, range.begin);
  auto last = find(range.end - 1);
  if (last->first > range.end) last = split(last, range.end);
  first = find(range.begin);
  last->second = {range.begin, std::move(cell)};
  near_ = last;
  const std::size_t few = runs_.size() / 8;
  if (!within(runs_.begin(), first, few) || !within(last, runs_.end(), few)) {
    runs_.erase(first, last);
  } else {
    // Nearly all go. Freeing them would take longer than the copy, and the next round needs them.
    retired_.clear();
    retired_.swap(runs_);
    while (retired_.begin() != first) runs_.insert(retired_.extract(retired_.begin()));
    while (last != retired_.end()) runs_.insert(retired_.extract(last++));
    near_ = runs_.begin();
  }
  tidy(range);
}

void CellMap::tidy(Range changed) {
  merge(changed);
  if (runs_.size() < compact_at_) return;
  // Runs that differ only in finished work become one, so history takes no room.
  for (auto& [end, run] : runs_) {
    Cell& cell = run.cell;
    cell.reads.forget_ended();
    if (cell.write.poll() == Progress::kDone) {
      cell.write = {};
      cell.fetched = false;
    }
  }
  index_.clear();
  merge(extent_);
  rebuild_index();
  compact_at_ = 2 * runs_.size() + kRunsBetweenCompactions;
}

void CellMap::merge(Range range) noexcept {
  auto it = find(range.begin);
  if (it->second.begin == range.begin && it != runs_.begin()) --it;
  while (it->first <= range.end) {
    const auto next = std::next(it);
    if (next == runs_.end()) return;
    if (it->second.cell == next->second.cell) {
      move_begin(next, it->second.begin);
      if (near_ == it) near_ = next;
      Runs::node_type node = runs_.extract(it);
      if (spare_count_ < spares_.size()) {
        node.mapped().cell.write = {};
        node.mapped().cell.reads.clear();
        spares_[spare_count_++] = std::move(node);
      }
    }
    it = next;
  }
}

}  // namespace ferry::detail
