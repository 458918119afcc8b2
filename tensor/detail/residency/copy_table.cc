#include "ferry/tensor/detail/residency/copy_table.h"

#include "ferry/framework/detail/checks.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kMostCopiesWithoutAnIndex = 16;

FootprintIndex::Id id_of(const Copy& copy) noexcept {
  return reinterpret_cast<FootprintIndex::Id>(&copy);
}

Copy& copy_of(FootprintIndex::Id id) noexcept { return *reinterpret_cast<Copy*>(id); }

bool has_ended(const Stamp& stamp) noexcept {
  return stamp.done() || stamp.timeline->ended(stamp.seq);
}

bool is_counted(const Copy& copy) noexcept {
  return copy.kind == Copy::Kind::kPooled || copy.kind == Copy::Kind::kEvicting;
}

}  // namespace

void CopyTable::make_stale(const Footprint& bytes) {
  visit(bytes, [&](Copy& copy) { note_stale(edit(copy), bytes); });
}

Copy* CopyTable::find_among_windows(const DeviceState& device, const Footprint& bytes) const {
  Copy* best = nullptr;
  const auto offer = [&](Copy& copy) {
    if (copy.device.get() == &device && copy.takes_accesses() && copy.extent.holds(bytes) &&
        (!best || copy.extent.size() > best->extent.size()))
      best = &copy;
    return false;
  };
  if (index_) {
    // A copy that holds all the bytes holds the first, and searching for one byte finds far fewer
    // candidates.
    index_->find(Range{bytes.offset(), bytes.offset() + 1},
                 [&](FootprintIndex::Id id) { return offer(copy_of(id)); });
  } else {
    for (const auto& copy : copies_) offer(*copy);
  }
  return best;
}

void CopyTable::visit(const Footprint& bytes, FunctionRef<void(Copy&)> visitor) const {
  const auto offer = [&](Copy& copy) {
    if (copy.extent.overlaps(bytes)) visitor(copy);
    return false;
  };
  if (index_) {
    index_->find(bytes, [&](FootprintIndex::Id id) { return offer(copy_of(id)); });
  } else {
    for (const auto& copy : copies_) offer(*copy);
  }
}

CopyTable::Holding CopyTable::holding(const DeviceState& device) const noexcept {
  const auto found = std::ranges::find(holdings_, &device, &Holding::device);
  return found == holdings_.end() ? Holding{&device} : *found;
}

void CopyTable::set_churn(const DeviceState& device, std::size_t churn) noexcept {
  const auto found = std::ranges::find(holdings_, &device, &Holding::device);
  if (found != holdings_.end()) found->churn = churn;
}

Copy& CopyTable::add(std::unique_ptr<Copy>& copy) {
  if (copies_.size() == copies_.capacity()) copies_.reserve(2 * copies_.size());
  auto holding = std::ranges::find(holdings_, copy->device.get(), &Holding::device);
  if (holding == holdings_.end()) holding = holdings_.insert(holding, {copy->device.get()});
  if (!index_ && copies_.size() >= kMostCopiesWithoutAnIndex) {
    auto index = std::make_unique<FootprintIndex>();
    for (const auto& known : copies_) index->insert(known->extent, id_of(*known));
    index_ = std::move(index);
  }
  if (index_) index_->insert(copy->extent, id_of(*copy));

  if (is_counted(*copy)) {
    ++holding->copies;
    holding->bytes += copy->extent.size();
  }
  if (copy->is_borrowed()) borrowed_ = copy.get();
  ++version_;
  copy->place_in_table_ = copies_.size();
  return *copies_.emplace_back(std::move(copy));
}

void CopyTable::stop_counting(const Copy& copy) noexcept {
  FERRY_CHECK_THAT(copy.users == 0, "a copy that a claim is bound to keeps its memory");
  ++version_;
  if (!is_counted(copy)) return;
  const auto holding = std::ranges::find(holdings_, copy.device.get(), &Holding::device);
  holding->bytes -= copy.extent.size();
  if (--holding->copies == 0) holdings_.erase(holding);
}

std::unique_ptr<Copy> CopyTable::remove(Copy& copy) noexcept {
  stop_counting(copy);
  if (copy.among_departed_.is_linked()) departed_.erase(departed_.iterator_to(copy));
  if (&copy == borrowed_) borrowed_ = nullptr;
  if (index_) index_->erase(copy.extent, id_of(copy));
  move_to(copy, copies_.size() - 1);
  std::unique_ptr<Copy> removed = std::move(copies_.back());
  copies_.pop_back();
  if (copies_.size() < kMostCopiesWithoutAnIndex / 2) index_.reset();
  return removed;
}

std::unique_ptr<Block> CopyTable::depart(Copy& copy, std::shared_ptr<Handover> handover) noexcept {
  stop_counting(copy);
  copy.kind = Copy::Kind::kDeparted;
  departed_.push_back(copy);
  copy.handover = std::move(handover);
  return std::move(copy.block);
}

void CopyTable::rescue(Copy& copy, std::shared_ptr<DeviceState> host,
                       std::unique_ptr<Block> block) noexcept {
  copy.kind = Copy::Kind::kRescued;
  copy.handover.reset();
  copy.device = std::move(host);
  copy.block = std::move(block);
}

Copies CopyTable::finished_departures() {
  Copies finished;
  for (Copy& copy : departed_) {
    // A copy whose save has failed is needed until all its bytes are stale and nothing is reading
    // it.
    const auto is_spent = [&](const Cell& cell) {
      return cell.content == Content::kStale &&
             (!copy.has_memory() || std::ranges::all_of(cell.reads, has_ended));
    };
    if ((copy.handover && copy.handover->has_succeeded()) ||
        copy.cells().all(copy.extent, is_spent))
      finished.push_back(&copy);
  }
  return finished;
}

void CopyTable::clear() noexcept {
  departed_.clear();
  for (auto& copy : copies_) {
    if (copy.get() != borrowed_) copy.reset();
  }
  copies_.clear();
}

void CopyTable::move_to(Copy& copy, std::size_t place) noexcept {
  copies_[copy.place_in_table_].swap(copies_[place]);
  copies_[copy.place_in_table_]->place_in_table_ = copy.place_in_table_;
  copy.place_in_table_ = place;
}

void CopyTable::put_with_unused(Copy& copy) noexcept {
  std::size_t place = copies_.size() - 1;
  while (place > copy.place_in_table_ && copies_[place]->users == 0) --place;
  move_to(copy, place);
}

void CopyTable::put_unused_last() noexcept {
  // Among the unused, the borrowed copy comes first, so that it is freed last.
  std::ranges::sort(copies_, {}, [](const auto& copy) {
    return std::pair(copy->users == 0, !copy->is_borrowed());
  });
  for (std::size_t i = 0; i < copies_.size(); ++i) copies_[i]->place_in_table_ = i;
}

std::unique_ptr<Copy> CopyTable::take_last_if_unused() noexcept {
  return copies_.empty() || copies_.back()->users != 0 ? nullptr : remove(*copies_.back());
}

}  // namespace ferry::detail
