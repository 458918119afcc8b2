#include "ferry/tensor/detail/graph/by_parts.h"

#include "ferry/backends/native/host.h"
#include "ferry/tensor/detail/claims/claim_wait.h"
#include "ferry/tensor/detail/housekeeping.h"
#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/prepare.h"
#include "ferry/tensor/detail/residency/eviction.h"
#include "ferry/tensor/detail/residency/placement.h"
#include "ferry/tensor/detail/residency/room_wait.h"
#include "ferry/tensor/detail/wraps/aliases.h"

namespace ferry::detail {
namespace {

class Launch {
 public:
  Launch(const Recording& recording, const GraphPlan& plan, const Where& where, const Place& place)
      : recording_(recording), plan_(plan), where_(where), place_(place) {}

  std::optional<std::size_t> run() {
    claim_all();
    require_inputs();
    const bool looks_ahead = early_uploads_would_last();
    for (std::size_t item = 0; item < items().size(); ++item) {
      if (plan_.stays[item]) keep_if_there(item);
    }
    for (const GraphPlan::Stage& stage : plan_.stages) {
      for (const auto [item, needed_in] : stage.arrivals)
        bring(item, *plan_.stages[needed_in].part);
      run_part(*stage.part);
      for (const Vacancy* vacancy : stage.vacancies)
        discard_unless_moving(*vacancy->storage, vacancy->bytes);
      // Record an event, so that the next owner of an evicted block waits for this part and not for
      // later ones.
      if (!stage.departures.empty()) place_.timeline.now().try_mark();
      for (const std::size_t item : stage.departures) send_away(item);
    }
    if (looks_ahead) start_on_next_launch();
    plan_.evicted_at_last_end = place_.device.evicted_bytes();
    return room_found_;
  }

 private:
  const std::vector<Item>& items() const noexcept { return plan_.layout.items; }

  Claim claim_for(const GraphPlan::Use& use) const {
    return {use.bytes, intent_of(use.mode), &place_.device, by_};
  }

  /// Like an access, it gives up all its claims before it waits.
  void claim_all() {
    std::optional<ClaimWait> waiting;
    while (claims_.size() < plan_.uses.size()) {
      const GraphPlan::Use& use = plan_.uses[claims_.size()];
      if (const auto id = use.storage->try_claim(claim_for(use), waiting.has_value())) {
        add_claim(*use.storage, *id);
        continue;
      }
      claims_.clear();
      if (!waiting) {
        std::vector<Wish> wishes;
        wishes.reserve(plan_.uses.size());
        for (const GraphPlan::Use& each : plan_.uses)
          wishes.push_back({each.storage, claim_for(each), doing(place_, each.mode)});
        waiting.emplace(std::move(wishes));
      }
      waiting->wait();
    }
    for (std::size_t i = 0; i < claims_.size(); ++i)
      Storage::Locked(*plan_.uses[i].storage)->claims[claims_[i].id()].claim.covers_parts_of =
          by_.request;
  }

  void add_claim(Storage& storage, ClaimId id) {
    try {
      claims_.emplace_back(storage, id);
    } catch (const std::bad_alloc&) {
      storage.cancel_claim(id);
      throw;
    }
  }

  /// Throws `kUninitialized` before any part runs, rather than in the middle of the launch.
  void require_inputs() const {
    for (const GraphPlan::Use& use : plan_.uses) {
      if (use.mode == Mode::kWriteOnly || use.storage->is_borrowed()) continue;
      explaining(doing(place_, use.mode), *use.storage, use.bytes, [&] {
        require_initialised(*Storage::Locked(*use.storage), use.bytes, use.storage->size());
      });
    }
  }

  /// Stops this launch from evicting the copy, except where the plan says. Other threads still may.
  void keep(Copy& copy) const {
    const Storage::Locked ledger(copy.storage);
    copy.kept_for = by_.request;
  }

  void keep_if_there(std::size_t item) const {
    const Item& wanted = items()[item];
    if (wanted.size == 0) return;
    const Storage::Locked ledger(*wanted.storage);
    if (Copy* const copy = wanted.frame.find_in(ledger->copies, place_.device))
      copy->kept_for = by_.request;
  }

  void stop_keeping(std::size_t item) const {
    const Item& unwanted = items()[item];
    Storage::Locked(*unwanted.storage)->copies.visit(unwanted.frame.extent, [&](Copy& copy) {
      if (copy.kept_for == by_.request && unwanted.frame.accepts(copy)) copy.kept_for.reset();
    });
  }

  /// Starts the upload of what `part` will read of the item. If that fails, the part tries again.
  void bring(std::size_t item, const Part& part) {
    const auto inputs = part.inputs().find(item);
    if (room_found_ || inputs == part.inputs().end()) return;
    const Item& wanted = items()[item];
    Storage& storage = *wanted.storage;
    try {
      explaining({"prefetch", &place_.device, &place_.site}, storage, wanted.frame.extent, [&] {
        const RoomWait never_waits;
        Requester requester{place_.timeline, by_.request, true, true};
        const Claim reading{wanted.used, Intent::kRead, &place_.device, by_};
        const ClaimId id = Storage::Locked(storage)->claims.open(reading);
        const ScopedClaim claim(storage, id);
        Copy& copy = place_in(wanted.frame, storage, place_.device, requester, id).copy;
        keep(copy);
        for (const Footprint& piece : inputs->second) upload(copy, piece);
      });
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
    }
  }

  /// The piece gets a claim of its own, because another wrap of the same memory may be writing it.
  void upload(Copy& copy, const Footprint& piece) const {
    Storage& storage = copy.storage;
    const ClaimId id =
        Storage::Locked(storage)->claims.open({piece, Intent::kRead, &place_.device, by_});
    const ScopedClaim claim(storage, id);
    catch_up_with_aliases(storage, id);
    fetch(copy, piece, {&piece, 1}, Lead::nobody(), Gaps::kSkip);
  }

  /// Whether uploads for the next launch are likely to be there when it comes. They are not if
  /// other work evicts as much between launches, as when two graphs take turns.
  bool early_uploads_would_last() const {
    if (plan_.stages.empty()) return false;
    std::uint64_t bytes = 0;
    for (const auto& arrival : plan_.stages.front().arrivals) bytes += items()[arrival.item].size;
    const std::uint64_t then = plan_.evicted_at_last_end;
    return place_.device.evicted_bytes() - then < bytes;
  }

  /// Starts the uploads for the first stage. A graph is usually launched again, and the bus would
  /// otherwise be idle until then.
  void start_on_next_launch() noexcept {
    try {
      for (const auto [item, needed_in] : plan_.stages.front().arrivals)
        bring(item, *plan_.stages[needed_in].part);
    } catch (...) {  // Ignored: this launch is complete, and the next one tries again.
    }
  }

  /// Estimates the graph's room after `part` did not fit. Everything that could be evicted has
  /// gone, so the room is what the graph has on the device plus what the limit leaves. If that
  /// remainder would have been enough, the backend must have refused it, and it does not count.
  std::size_t room_after_refusing(const Part& part) const {
    std::vector<bool> is_needed(items().size());
    for (std::size_t step = part.begin(); step < part.end(); ++step) {
      for (const std::size_t item : plan_.layout.item_of[step]) is_needed[item] = true;
    }
    std::size_t there = 0, missing = 0;
    for (std::size_t i = 0; i < items().size(); ++i) {
      const Item& item = items()[i];
      if (item.frame.find_in(Storage::Locked(*item.storage)->copies, place_.device)) {
        there += item.size;
      } else if (is_needed[i]) {
        missing += item.size;
      }
    }
    const Pool& pool = place_.device.pool();
    const std::size_t left = pool.limit() - std::min(pool.limit(), pool.allocated());
    return there + (left < missing ? left : 0);
  }

  void run_part(Part& part) {
    std::optional<Error> refusal;
    if (try_run(part, refusal)) return;
    // Something that the plan did not know of has taken room.
    if (!room_found_) {
      room_found_ = room_after_refusing(part);
      for (std::size_t item = 0; item < items().size(); ++item) stop_keeping(item);
      if (try_run(part, refusal)) return;
    }
    if (part.end() - part.begin() == 1) throw Error(*refusal);
    const std::size_t middle = (part.begin() + part.end()) / 2;
    for (const auto& [begin, end] : {std::pair(part.begin(), middle), {middle, part.end()}}) {
      Part half(recording_, plan_.layout, begin, end, part.name());
      half.expect_one_launch();
      run_part(half);
    }
  }

  bool try_run(Part& part, std::optional<Error>& refusal) {
    if (&part.device() != &place_.device) {
      const Device cpu = host();
      const Where there(cpu, place_.site);
      return part.try_run(there, Place(there), &by_, nullptr, refusal);
    }
    const auto on_open = [&](std::size_t item, Copy& copy) {
      if (!room_found_ && items()[item].size != 0) keep(copy);
    };
    return part.try_run(where_, place_, &by_, on_open, refusal);
  }

  /// Evicts the item. If the host has no room to save it, the item stays, and the part that needs
  /// its room reports the error.
  void send_away(std::size_t item) {
    stop_keeping(item);
    const Item& leaving = items()[item];
    const std::string& name = leaving.storage->name();
    const Cause cause(name, leaving.frame.extent.hull().begin, leaving.frame.extent.hull().end,
                      &place_.site);
    try {
      const RoomWait never_waits;
      evict_frame(leaving.frame, *leaving.storage, place_.device, {place_.timeline, by_.request});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
    }
  }

  const Recording& recording_;
  const GraphPlan& plan_;
  const Where& where_;
  const Place& place_;
  const Claimant by_ = Claimant::next();
  std::deque<ScopedClaim> claims_;
  /// Set once a part has not fitted. The rest of the launch then ignores the plan's uploads and
  /// lets any item be evicted.
  std::optional<std::size_t> room_found_;
};

}  // namespace

std::optional<std::size_t> launch_by_parts(const Recording& recording, const GraphPlan& plan,
                                           const Where& where, const Place& place) {
  return Launch(recording, plan, where, place).run();
}

}  // namespace ferry::detail
