#include "ferry/tensor/detail/claims/claim_table.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kMostSlotsWithoutAnIndex = 16;

}  // namespace

ClaimId ClaimTable::open(const Claim& claim) {
  Slot& slot = next();
  slot.ready = {};
  slot.claim = claim;
  return open();
}

void ClaimTable::grow() {
  if (!indexes_ && slots_.size() >= kMostSlotsWithoutAnIndex) {
    auto indexes = std::make_unique<Indexes>();
    for (ClaimId id = 0; id < slots_.size(); ++id) {
      if (slots_[id].state == Slot::State::kOpen) index(*indexes, id);
    }
    indexes_ = std::move(indexes);
  }
  slots_.emplace_back();
  first_free_ = static_cast<ClaimId>(slots_.size() - 1);
}

void ClaimTable::shrink() noexcept {
  const auto is_free = [](const Slot& slot) { return slot.state == Slot::State::kFree; };
  if (!std::ranges::all_of(slots_, is_free)) return;
  indexes_.reset();
  slots_.clear();
  first_free_ = kNoSlot;
}

void ClaimTable::index(Indexes& indexes, ClaimId id) const {
  const Claim& claim = slots_[id].claim;
  indexes[static_cast<std::size_t>(kind_of(claim.intent))].insert(claim.bytes, id,
                                                                  claim.by.request);
}

bool ClaimTable::find(Kind kind, const Footprint& bytes, FunctionRef<bool(const Claim&)> found,
                      std::uint64_t except) const {
  if (count(kind) == 0) return false;
  const auto matches = [&](const Claim& claim) {
    return claim.by.request != except && claim.bytes.overlaps(bytes) && found(claim);
  };
  if (indexes_) {
    return (*indexes_)[static_cast<std::size_t>(kind)].find(
        bytes, [&](FootprintIndex::Id id) { return matches(slots_[id].claim); }, except);
  }
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    return slot.state == Slot::State::kOpen && kind_of(slot.claim.intent) == kind &&
           matches(slot.claim);
  });
}

bool ClaimTable::finds_a_conflict(const Claim& claim) const {
  return find_conflicts(claim, [](const Claim&) { return true; });
}

bool ClaimTable::find_conflicts(const Claim& claim, FunctionRef<bool(const Claim&)> found) const {
  const auto among = [&](Kind kind) {
    return find(
        kind, claim.bytes,
        [&](const Claim& open) { return claim.is_excluded_by(open) && found(open); },
        claim.by.request);
  };
  const bool drops = claim.intent == Intent::kDrop;
  return (claim.intent != Intent::kFetch && among(Kind::kWriter)) ||
         ((claim.writes() || drops) && among(Kind::kReader)) || among(Kind::kChore) ||
         (drops && among(Kind::kRetainer));
}

}  // namespace ferry::detail
