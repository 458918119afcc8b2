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

/// `relied_on` gets the transfers whose failure would change the plan.
FetchPlan try_plan(Copy& target, const Footprint& within, std::span<const Footprint> wanted,
                   Stamps& relied_on) {
  FetchPlan plan;
  Pieces missing;
  Storage::Locked ledger(target.storage);
  ledger->catch_up();
  const Cell* last = nullptr;
  for (const Footprint& bytes : wanted) {
    target.cells().visit(bytes, [&](const Footprint& piece, const Cell& cell) {
      if (cell.is_current()) {
        if (cell.is_arriving()) relied_on.add(cell.write);
        return;
      }
      append(missing, piece);
      if (std::exchange(last, &cell) != &cell)
        plan.target_work.add(cell, {.reads = false, .writes = true});
    });
  }
  if (missing.empty()) return plan;

  plan.target_has_inherited = !target.inherited.empty();
  Copies sources;
  ledger->copies.visit(within, [&](Copy& copy) {
    if (&copy != &target && copy.has_memory()) sources.push_back(&copy);
  });
  if (sources.size() > 1) {
    // Finding a route may call a backend. The caller's claim keeps the sources meanwhile.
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
