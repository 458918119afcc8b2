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
  if (!indexes_ && others_.size() >= kMostSlotsWithoutAnIndex) {
    auto indexes = std::make_unique<Indexes>();
    for (ClaimId id = 0; id <= others_.size(); ++id) {
      if ((*this)[id].state == Slot::State::kOpen) index(*indexes, id);
    }
    indexes_ = std::move(indexes);
  }
  others_.push_back(std::make_unique<Slot>());
  first_free_ = static_cast<ClaimId>(others_.size());
}

void ClaimTable::shrink() noexcept {
  bool has_leftovers = false;
  visit_leftovers([&](ClaimId) { has_leftovers = true; });
  if (has_leftovers) return;
  indexes_.reset();
  others_ = std::vector<std::unique_ptr<Slot>>();
  first_free_ = 0;
  first_.next_free = kNoSlot;
}

void ClaimTable::index(Indexes& indexes, ClaimId id) const {
  const Claim& claim = (*this)[id].claim;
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
        bytes, [&](FootprintIndex::Id id) { return matches((*this)[id].claim); }, except);
  }
  for (ClaimId id = 0; id <= others_.size(); ++id) {
    const Slot& slot = (*this)[id];
    if (slot.state == Slot::State::kOpen && kind_of(slot.claim.intent) == kind &&
        matches(slot.claim))
      return true;
  }
  return false;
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
