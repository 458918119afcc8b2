#include "ferry/tensor/detail/cell_map.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kRunsBetweenCompactions = 64;

}  // namespace

CellMap::CellMap(Range extent, Cell initial)
    : extent_(extent), compact_at_(kRunsBetweenCompactions) {
  near_ = runs_.emplace(extent.end, Run{extent.begin, std::move(initial)}).first;
}

CellMap::Runs::iterator CellMap::split(Runs::iterator run, std::size_t at) {
  Runs::iterator before;
  if (spare_count_ == 0) {
    before = runs_.emplace_hint(run, at, run->second);
  } else {
    Runs::node_type node = std::move(spares_[--spare_count_]);
    node.key() = at;
    node.mapped() = run->second;
    before = runs_.insert(run, std::move(node));
  }
  run->second.begin = at;
  return before;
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
  merge(extent_);
  compact_at_ = 2 * runs_.size() + kRunsBetweenCompactions;
}

void CellMap::merge(Range range) noexcept {
  auto it = find(range.begin);
  if (it->second.begin == range.begin && it != runs_.begin()) --it;
  while (it->first <= range.end) {
    const auto next = std::next(it);
    if (next == runs_.end()) return;
    if (it->second.cell == next->second.cell) {
      next->second.begin = it->second.begin;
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
