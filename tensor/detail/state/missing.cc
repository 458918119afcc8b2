#include "ferry/tensor/detail/state/missing.h"

#include <utility>

namespace ferry::detail {
namespace {

constexpr std::size_t kCopiesWorthAMap = 8;

void mark(CellMap& map, const Pieces& pieces, Content content) {
  map.update(pieces, [](const Cell&) { return true; }, [&](Cell& cell) { cell.content = content; });
}

}  // namespace

Missing::Missing(Pieces pieces, std::size_t copies, std::size_t size)
    : list_(std::move(pieces)), size_(size), bytes_(total_size(list_)) {
  if (copies >= kCopiesWorthAMap)
    mark(map_.emplace(size), std::exchange(list_, {}), Content::kHeld);
}

Pieces Missing::within(const Footprint& extent) const {
  return map_->select(extent, [](const Cell& cell) { return cell.content != Content::kStale; });
}

Pieces Missing::take(const CellMap& cells, const Footprint& extent, CellMap::Test test) {
  if (empty()) return {};
  Pieces asked = map_ ? within(extent) : std::exchange(list_, {});
  Pieces taken;
  // Most often one copy has them all, and the list need not be built again.
  if (std::ranges::all_of(asked, [&](const Footprint& piece) { return cells.all(piece, test); })) {
    taken = std::move(asked);
  } else {
    Pieces left;
    for (const Footprint& footprint : asked) {
      cells.visit(footprint, [&](const Footprint& piece, const Cell& cell) {
        append(test(cell) ? taken : left, piece);
      });
    }
    if (!map_) list_ = std::move(left);
  }
  if (map_) mark(*map_, taken, Content::kStale);
  bytes_ = map_ ? bytes_ - total_size(taken) : total_size(list_);
  return taken;
}

Pieces Missing::rest() const { return map_ ? within(Range{0, size_}) : list_; }

}  // namespace ferry::detail
