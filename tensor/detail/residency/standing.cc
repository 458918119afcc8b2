#include "ferry/tensor/detail/residency/standing.h"

#include "ferry/tensor/detail/state/missing.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {
namespace {

using Kind = ClaimTable::Kind;

/// Apart from what is in its cells.
Availability availability_of(Ledger& ledger, const Copy& copy) {
  if (ledger.is_unowned()) {
    // No handle is left, so this copy will be freed soon. It counts as in use only if `retain`
    // holds it, or if this thread's own eviction delays the free.
    const bool delayed =
        ledger.claims.find(Kind::kChore, Range{0, copy.storage.size()},
                           [](const Claim& claim) { return claim.is_this_threads(); });
    const bool retained = copy.users != 0 && ledger.claims.count(Kind::kRetainer) != 0;
    return retained || delayed ? Availability::kInUse : Availability::kPassing;
  }
  ledger.catch_up();
  if (copy.users != 0) return Availability::kInUse;
  Availability found =
      copy.kind == Copy::Kind::kPooled ? Availability::kFree : Availability::kPassing;
  ledger.claims.find(Kind::kChore, copy.extent, [&](const Claim& claim) {
    // A clone may itself be waiting for room.
    const bool lasts = claim.is_this_threads() || claim.intent == Intent::kCopyOut;
    found = lasts ? Availability::kInUse : Availability::kPassing;
    return lasts;
  });
  return found;
}

Standing standing_in(Ledger& ledger, const Copy& copy, const Requester& requester) {
  Standing standing{availability_of(ledger, copy)};
  if (standing.availability != Availability::kFree) return standing;
  standing.is_awaited = copy.awaited;
  const Timeline& stream = requester.stream;
  copy.cells().for_each([&](const Cell& cell) {
    standing.is_dirty |= cell.exclusive;
    (has_seen_write(stream, cell) ? standing.own_work : standing.other_streams_work)
        .add(cell.write);
    for (const Stamp& read : cell.reads)
      (has_passed(stream, read) ? standing.own_work : standing.other_streams_work).add(read);
  });
  const bool on_host = copy.device->is_host();
  if (standing.is_dirty && !on_host && ledger.claims.count(Kind::kWriter) == 0) return standing;

  const Pieces sole = only_in(ledger, copy, [](const Cell& cell) { return cell.is_current(); });
  standing.is_dirty = !sole.empty();
  // The host is where evicted bytes go, so its own have nowhere to go.
  if (standing.is_dirty && (on_host || is_being_written(ledger, sole, requester)))
    standing.availability = Availability::kInUse;
  return standing;
}

}  // namespace

Standing standing_of(Copy& copy, const Requester& requester) {
  return standing_in(*Storage::Locked(copy.storage), copy, requester);
}

std::optional<ClaimId> reserve(Ledger& ledger, Copy& copy, const Requester& requester) {
  if (standing_in(ledger, copy, requester).availability != Availability::kFree) return std::nullopt;
  const ClaimId id =
      ledger.claims.open({copy.extent, Intent::kDrop, copy.device.get(), Claimant::next()});
  ledger.copies.set_evicting(copy, true);
  return id;
}

Pieces only_in(const Ledger& ledger, const Copy& copy, CellMap::Test counts) {
  const auto is_current = [](const Cell& cell) { return cell.is_current(); };
  Pieces current = copy.cells().select(copy.extent, is_current);
  if (current.empty()) return current;
  Copies others;
  ledger.copies.visit(copy.extent, [&](Copy& other) {
    if (&other != &copy && other.has_memory()) others.push_back(&other);
  });
  Missing sole(std::move(current), others.size(), copy.storage.size());
  for (const Copy* other : others) sole.take(other->cells(), other->extent, counts);
  return sole.rest();
}

bool is_being_written(const Ledger& ledger, const Pieces& pieces, const Requester& requester) {
  return std::ranges::any_of(pieces, [&](const Footprint& piece) {
    return ledger.claims.find(
        Kind::kWriter, piece,
        // An own write on the host may already have been ordered before the write-back.
        [&](const Claim& claim) {
          return claim.by.request != requester.request || claim.device->is_host();
        });
  });
}

}  // namespace ferry::detail
