#include "ferry/tensor/detail/residency/outlook.h"

namespace ferry::detail {
namespace {

/// No request waits for a guard that has already been in somebody's way for this long.
constexpr std::chrono::milliseconds kLongestWaitForAGuard{750};

}  // namespace

void Outlook::add(Copy& copy, const Search& search) {
  using Kind = ClaimTable::Kind;
  const Storage::Locked ledger(copy.storage);
  if (standing_in(*ledger, copy, search.requester).availability != Availability::kInUse) {
    const bool has_failed =
        search.failure && std::ranges::find(search.tried, &copy) != search.tried.end();
    (has_failed ? needed : changing) += copy.block_size;
    return;
  }
  Held one{copy.block_size, taken, {}};
  const auto keeps_it_for_good = [&](const Claim& claim) {
    const ThreadId thread = claim.by.thread;
    const bool is_bound = claim.copy == &copy || ClaimTable::kind_of(claim.intent) == Kind::kChore;
    // A claim that is not bound to this copy holds it only if it is another thread's write, which
    // keeps the copy's bytes from being saved.
    if (!is_bound && (!claim.writes() || claim.covers_parts() || claim.is_this_threads()))
      return false;
    if (claim.is_this_threads() || thread == Claimant::kExported || was_lost_in_fork(thread))
      return true;
    one.noticed = std::min(one.noticed, claim.noticed(taken));
    one.holders.push_back(claim.by);
    return false;
  };
  const bool lasts = std::ranges::any_of(
      std::array{Kind::kRetainer, Kind::kChore, Kind::kWriter, Kind::kReader},
      [&](Kind kind) { return ledger->claims.find(kind, copy.extent, keeps_it_for_good); });
  if (lasts || one.holders.empty() || taken - one.noticed > kLongestWaitForAGuard) {
    needed += copy.block_size;
  } else {
    held.push_back(std::move(one));
  }
}

bool Outlook::fits_beside(FunctionRef<bool(const Held&)> stays) const {
  std::size_t total = needed;
  for (const Held& one : held) total += stays(one) ? one.bytes : 0;
  return total <= limit;
}

}  // namespace ferry::detail
