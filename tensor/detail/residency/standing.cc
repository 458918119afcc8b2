#include "ferry/tensor/detail/residency/standing.h"

#include "ferry/tensor/detail/state/missing.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {
namespace {

using Kind = ClaimTable::Kind;

/// The copy's standing as far as the claims decide it, without a look at its cells.
Standing standing_by_claims(Ledger& ledger, const Copy& copy) {
  // If no handle or guard is left, this copy will be freed as soon as the storage's chores have
  // ended. It then counts as in use only if `retain` holds it, or if the thread that was freeing it
  // was lost in a fork.
  const bool is_unowned = ledger.is_unowned();
  if (!is_unowned) ledger.catch_up();
  if (is_unowned ? ledger.unowned_in != generation() ||
                       (copy.users != 0 && ledger.claims.count(Kind::kRetainer) != 0)
                 : copy.users != 0)
    return {Availability::kInUse};
  Standing standing{!is_unowned && copy.kind == Copy::Kind::kPooled ? Availability::kFree
                                                                    : Availability::kPassing};
  const Footprint whole = Range{0, copy.storage.size()};
  ledger.claims.find(Kind::kChore, is_unowned ? whole : copy.extent, [&](const Claim& claim) {
    // A `kCopyOut` claim may last, because the clone or copy may itself be waiting for room.
    const bool lasts = claim.is_this_threads() || claim.intent == Intent::kCopyOut ||
                       was_lost_in_fork(claim.by.thread);
    standing.availability = lasts ? Availability::kInUse : Availability::kPassing;
    standing.passes_with = claim.by.thread;
    return lasts;
  });
  return standing;
}

}  // namespace

Standing standing_in(Ledger& ledger, const Copy& copy, const Requester& requester) {
  Standing standing = standing_by_claims(ledger, copy);
  if (standing.availability != Availability::kFree) return standing;
  if (copy.kept_for == requester.request) return {Availability::kInUse};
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
  // Evicted bytes go to the host, so a copy on the host cannot be evicted if it alone has some
  // bytes.
  const bool is_stuck = on_host && !requester.has_refuge;
  if (standing.is_dirty && (is_stuck || is_being_written(ledger, sole, requester)))
    standing.availability = Availability::kInUse;
  return standing;
}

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
        // The requester's own writes have not begun, so they do not count. A write on the host
        // does, because its guard may already have done its waiting, and would not wait for the
        // save.
        [&](const Claim& claim) {
          return !claim.covers_parts() &&
                 (claim.by.request != requester.request || claim.device->is_host());
        });
  });
}

}  // namespace ferry::detail
