#include "ferry/tensor/detail/movement/plan.h"

#include "ferry/tensor/detail/movement/routes.h"
#include "ferry/tensor/detail/state/missing.h"

namespace ferry::detail {
namespace {

enum class Cost { kSameDevice = 0, kPeer = 1, kHostLink = 2, kDetour = 3 };

Cost cost_of(const Copy& source, const Copy& target) {
  if (find_route(source, target) == Route::kNone) return Cost::kDetour;
  if (source.device == target.device) return Cost::kSameDevice;
  return source.device->is_host() || target.device->is_host() ? Cost::kHostLink : Cost::kPeer;
}

/// Whether `source` has the pieces and the gaps between them, with no unfinished write. For many
/// fragments, this one walk is several times faster than a search for each.
bool has_all_at_rest(const Copy& source, const Pieces& pieces) {
  return pieces.size() >= source.cells().run_count() / 4 &&
         source.cells().all(hull(pieces), [](const Cell& cell) {
           return cell.is_current() && cell.write.done() && cell.producer.done();
         });
}

/// `relied_on` gets the transfers whose failure would change the plan.
FetchPlan try_plan(Copy& target, const Footprint& within, std::span<const Footprint> wanted,
                   Stamps& relied_on) {
  FetchPlan plan;
  Pieces missing;
  Storage::Locked ledger(target.storage);
  ledger->catch_up();
  const auto is_missing = [&](const Cell& cell) {
    if (cell.is_arriving()) relied_on.add(cell.write);
    if (cell.is_current()) return false;
    plan.target_work.add(cell, {.reads = false, .writes = true});
    return true;
  };
  for (const Footprint& bytes : wanted) target.cells().select(bytes, is_missing, missing);
  if (missing.empty()) return plan;

  plan.has_departed = ledger->copies.has_departed();
  plan.target_has_inherited = !target.inherited.empty();
  Copies sources;
  ledger->copies.visit(within, [&](Copy& copy) {
    if (&copy != &target && copy.has_memory()) sources.push_back(&copy);
  });
  if (sources.size() > 1) {
    // Finding a route may call a backend, so release the lock. The caller's claim keeps the sources
    // alive.
    ledger.unlock();
    for (const Copy* source : sources) find_route(*source, target);
    std::ranges::stable_sort(sources, {},
                             [&](const Copy* source) { return cost_of(*source, target); });
    ledger.lock();
  }
  plan.gaps = plan_legs(sources, std::move(missing), plan.legs);
  for (const Leg& leg : plan.legs) {
    for (const Stamp& transfer : leg.arriving) relied_on.add(transfer);
  }
  return plan;
}

}  // namespace

Pieces plan_legs(const Copies& sources, Pieces missing, Legs& legs) {
  if (sources.empty()) return missing;
  if (has_all_at_rest(*sources.front(), missing)) {
    legs.push_back({sources.front(), std::move(missing)});
    return {};
  }
  Missing left(std::move(missing), sources.size(), sources.front()->storage.size());
  for (Copy* const source : sources) {
    Leg leg{source};
    const Cell* last = nullptr;
    leg.pieces = left.take(source->cells(), source->extent, [&](const Cell& cell) {
      if (!cell.is_current()) return false;
      if (std::exchange(last, &cell) != &cell) leg.add(cell);
      return true;
    });
    if (!leg.pieces.empty()) legs.push_back(std::move(leg));
  }
  return left.rest();
}

FetchPlan plan_fetch(Copy& target, const Footprint& within, std::span<const Footprint> wanted) {
  for (;;) {
    Stamps relied_on;
    FetchPlan plan = try_plan(target, within, wanted, relied_on);
    if (!any_has_failed(relied_on)) return plan;
  }
}

bool any_has_failed(const Stamps& transfers) {
  for (const Stamp& transfer : transfers) transfer.refresh();
  return std::ranges::any_of(transfers, &Stamp::failed);
}

}  // namespace ferry::detail
