#include "ferry/tensor/detail/copying.h"

#include <array>

#include "ferry/backends/native/host.h"
#include "ferry/framework/capturing.h"
#include "ferry/tensor/detail/acquire.h"
#include "ferry/tensor/detail/claims/claim_wait.h"
#include "ferry/tensor/detail/graph/recorder.h"
#include "ferry/tensor/detail/housekeeping.h"
#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/movement/plan.h"
#include "ferry/tensor/detail/residency/departed.h"
#include "ferry/tensor/detail/residency/placement.h"
#include "ferry/tensor/detail/residency/room_wait.h"
#include "ferry/tensor/detail/wraps/aliases.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::detail {
namespace {

using Extent = Transfer::Outcome::Extent;

/// Chooses the copy to read each of `bytes` from: first those on `preferred`, then the host's, then
/// any other. Leaves out bytes that nobody wrote. The caller has a `kCopyOut` claim.
Legs plan_sources(Storage& storage, const Footprint& bytes, const DeviceState* preferred) {
  for (bool may_rescue = true;;) {
    Legs legs;
    Storage::Locked ledger(storage);
    Copies sources;
    ledger->copies.visit(bytes, [&](Copy& copy) {
      if (copy.has_memory()) sources.push_back(&copy);
    });
    std::ranges::stable_partition(sources,
                                  [](const Copy* copy) { return copy->device->is_host(); });
    std::ranges::stable_partition(
        sources, [&](const Copy* copy) { return copy->device.get() == preferred; });
    const bool has_gaps = !plan_legs(sources, {bytes}, legs).empty();
    ledger.unlock();
    if (std::ranges::any_of(legs, [](const Leg& leg) { return any_has_failed(leg.arriving); }))
      continue;
    if (!has_gaps || !may_rescue) return legs;
    may_rescue = rescue_departed(storage, bytes);
  }
}

/// Copies the leg's pieces to `fresh` on `device`. Their offsets in `fresh` are less by `shift`.
void clone_leg(const Leg& leg, std::size_t shift, Storage& fresh, DeviceState& device) {
  Pieces pieces;
  for (const Footprint& piece : leg.pieces) pieces.push_back(piece.at(piece.offset() - shift));
  const Footprint around = cover(pieces, Range{0, fresh.size()});
  const ScopedClaim keeping_target(fresh, around, Intent::kFetch, device);
  const std::shared_ptr<StreamState> stream = device.default_stream();
  Requester requester{*stream->timeline};
  Copy& target = place(fresh, device, around, requester).copy;
  const Dependencies target_work = work_in_the_way(target, pieces);
  Transfer transfer{*leg.source,
                    target,
                    {},
                    leg.work,
                    target_work,
                    hull(leg.pieces),
                    device.is_host() ? Lead::host() : Lead::nobody()};
  transfer.regions.add(leg.pieces, leg.source->extent, target.extent, shift);
  transfer.run([&](const Transfer::Outcome& outcome) {
    note_source(*leg.source, leg.pieces, outcome.read);
    note_arrival(Storage::Locked(fresh)->copies.edit(target), pieces, outcome.written,
                 outcome.extent == Extent::kAll ? Content::kHeld : Content::kStale);
  });
}

void forget_contents(Storage& storage) {
  const Footprint whole = Range{0, storage.size()};
  // Another thread may be evicting a copy, and would mark what it saves as current afterwards.
  const ScopedClaim claim(storage, whole, Intent::kDiscard, host_state());
  Storage::Locked(storage)->copies.make_stale(whole);
}

/// The count and the two pitches of each axis, for a copy between blocks that have the extents
/// `source` and `target`.
Axes axes_of(const HandleBase& from, const Footprint& source, const HandleBase& to,
             const Footprint& target) {
  const std::size_t size = from.dtype().size;
  const std::span<const std::int64_t> extents = from.shape().extents();
  std::array<Strides, 2> strides;
  Elements::strides_in(from, source, strides[0].resize(extents.size()));
  Elements::strides_in(to, target, strides[1].resize(extents.size()));
  Axes axes;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    axes.push_back({static_cast<std::size_t>(extents[axis]), strides[0].values()[axis] * size,
                    strides[1].values()[axis] * size});
  }
  return axes;
}

/// Records the copy in the graph that is being captured. The host will do the copying if the device
/// cannot copy within its own memory, or could never hold both sides.
void capture_copy(const Place& place, const HandleBase& from, const HandleBase& to) {
  const Stream stream = Recorder::current()->stream();
  const bool fits =
      place.device.is_host() || Pool::rounded(to.size_bytes()) <= place.device.pool().limit() / 2;
  const bool is_here = !place.timeline.is_inline() && fits && copies_within(place.device);
  DeviceState& device = is_here ? place.device : host_state();
  // Called for its side effect, which is to look up the route that is used below.
  copies_within(device);
  const CallScope scope(stream);
  const Stream worker = is_here ? stream : host().default_stream();
  const Where where(worker, place.site);
  const std::array<Operand, 2> operands{{{&from, Mode::kRead}, {&to, Mode::kWriteOnly}}};
  OpenOperands open(where, operands);
  open.call([axes = axes_of(from, open[0].captured->extent, to, open[1].captured->extent),
             link = Link{device, device, *device.route_from(device)},
             size = from.dtype().size](const Stream& on, const Locations& at) {
    Regions regions;
    regions.add({at[0].offset, at[1].offset, size}, axes);
    link.enqueue(*at[0].memory, *at[1].memory, regions, backend_of(on));
  });
  open.finish();
}

/// One call of `copy_elements`.
class ElementCopy {
 public:
  ElementCopy(const Place& place, const HandleBase& from, const HandleBase& to)
      : place_(place), from_(from), to_(to), source_(from), target_(to) {}
  ~ElementCopy() { close_leases(leases_, ending_); }
  ElementCopy(const ElementCopy&) = delete;
  ElementCopy& operator=(const ElementCopy&) = delete;

  void run() {
    if (!is_current(source_, place_.device) && try_from_afar(false)) return;
    if (!try_on_device()) try_from_afar(true);
  }

 private:
  /// Brings the source to the stream's device, as a read would, and copies there. Returns false if
  /// the device cannot copy within its own memory.
  bool try_on_device() {
    const std::array<Operand, 2> operands{{{&to_, Mode::kWriteOnly}, {&from_, Mode::kRead}}};
    open_leases(place_, operands, leases_);
    Copy& source = *from_lease_.copy;
    if (find_route(source, *to_lease_.copy) == Route::kNone) return give_up();
    // The transfer has nothing to wait for or to record. Opening the leases has ordered the stream,
    // and closing them will publish its work.
    Transfer transfer{source,   *to_lease_.copy,      regions_from(source),     no_work_,
                      no_work_, source_.bytes.hull(), Lead::of(place_.timeline)};
    transfer.run([&](const Transfer::Outcome& outcome) {
      ending_ = outcome.extent == Extent::kAll ? Ending::kPublish : Ending::kCancel;
    });
    return true;
  }

  /// Copies straight from another device, so that the source takes no memory on this one. Returns
  /// false if no single copy can supply the elements well. With `via_host`, it first brings the
  /// source to the host, and then always succeeds or throws.
  bool try_from_afar(bool via_host) {
    const ScopedClaim reading(source_.storage, claim_both());
    catch_up_with_aliases(source_.storage, reading.id());
    std::optional<Leg> leg = via_host ? bring_to_host() : single_source();
    if (!leg) return give_up();
    Copy& target = *to_lease_.copy;
    const Dependencies target_work = work_in_the_way(target, {&target_.bytes, 1});
    Transfer transfer{*leg->source,
                      target,
                      regions_from(*leg->source),
                      leg->work,
                      target_work,
                      source_.bytes.hull(),
                      Lead::of(place_.timeline)};
    // A transpose would cross the bus one element at a time, so it is better done on the device.
    if (!via_host && transfer.regions.rows() > 2 * std::max(rows_of(source_), rows_of(target_)))
      return give_up();
    Stamp written;
    transfer.run([&](const Transfer::Outcome& outcome) {
      note_source(*leg->source, leg->pieces, outcome.read);
      if (outcome.extent == Extent::kNone)
        return note_source(target, {&target_.bytes, 1}, outcome.written);
      note_arrival(Storage::Locked(target_.storage)->copies.edit(target), {&target_.bytes, 1},
                   outcome.written, Content::kStale);
      written = outcome.written.stamp();
    });
    place_.timeline.wait(written, Need::kData);
    ending_ = Ending::kPublish;
    return true;
  }

  /// Opens the target's lease, and returns a claim on the source. It holds neither while it waits.
  ClaimId claim_both() {
    const Operand operand{&to_, Mode::kWriteOnly};
    Claim claim{source_.bytes, Intent::kCopyOut, &place_.device};
    for (std::optional<ClaimWait> waiting;; waiting->wait()) {
      open_leases(place_, {&operand, 1}, {leases_.data(), 1});
      // Both claims belong to one request, so they do not conflict even if the two handles wrap the
      // same memory.
      claim.by = Storage::Locked(target_.storage)->claims[to_lease_.claim].claim.by;
      if (const auto id = source_.storage.try_claim(claim, waiting.has_value())) return *id;
      give_up();
      if (waiting) continue;
      waiting.emplace(std::vector<Wish>{
          {&source_.storage, claim},
          {&target_.storage, {target_.bytes, Intent::kWriteOnly, &place_.device, claim.by}}});
    }
  }

  std::optional<Leg> single_source() const {
    // If this device has a part of the source, the plan has two legs and is refused here.
    // `try_on_device` then moves only the rest.
    Legs legs = plan_sources(source_.storage, source_.bytes, &place_.device);
    if (legs.size() != 1 || total_size(legs.front().pieces) != source_.bytes.size())
      return std::nullopt;
    const Copy& source = *legs.front().source;
    if (!source.extent.holds(source_.bytes) || find_route(source, *to_lease_.copy) == Route::kNone)
      return std::nullopt;
    return std::move(legs.front());
  }

  Leg bring_to_host() const {
    Requester requester{calling_thread()};
    Copy& stop = place(source_.storage, host_state(), source_.bytes, requester).copy;
    fetch(stop, source_.bytes, {&source_.bytes, 1}, Lead::nobody(), Gaps::kRefuse);
    return leg_from(stop, {source_.bytes});
  }

  Regions regions_from(const Copy& source) const {
    const Copy& target = *to_lease_.copy;
    Regions regions;
    regions.add({source.position(source_.bytes.offset()), to_lease_.offset, from_.dtype().size},
                axes_of(from_, source.extent, to_, target.extent));
    return regions;
  }

  static std::size_t rows_of(const Elements& elements) {
    return elements.bytes.size() / elements.bytes.width();
  }

  bool give_up() noexcept {
    close_leases(leases_, Ending::kCancel);
    return false;
  }

  const Dependencies no_work_;

  const Place& place_;
  const HandleBase& from_;
  const HandleBase& to_;
  const Elements source_;
  const Elements target_;
  Lease to_lease_;
  Lease from_lease_;
  const std::array<Lease*, 2> leases_{&to_lease_, &from_lease_};
  Ending ending_ = Ending::kCancel;
};

}  // namespace

void clone_into(const Elements& from, Storage& fresh, const CallSite& site) {
  Storage& storage = from.storage;
  const auto attempt = [&] {
    const ScopedClaim reading(storage, from.bytes, Intent::kCopyOut, host_state());
    catch_up_with_aliases(storage, reading.id());
    // The device that was used last is likeliest to use the clone.
    const DeviceState* const last_device = Storage::Locked(storage)->last_device;
    // An earlier attempt may have got part of the way, with bytes that have changed since.
    forget_contents(fresh);
    for (const Leg& leg : plan_sources(storage, from.bytes, last_device)) {
      const bool stays = find_route(*leg.source, *leg.source) != Route::kNone;
      try {
        clone_leg(leg, from.bytes.offset(), fresh, stays ? *leg.source->device : host_state());
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kOutOfMemory) throw;
        clone_leg(leg, from.bytes.offset(), fresh, host_state());
      }
    }
  };
  explaining({"clone", nullptr, &site}, storage, from.bytes,
             [&] { with_room(host_state(), attempt); });
}

void copy_elements(const Place& place, const HandleBase& from, const HandleBase& to) {
  if (capture_of(place.timeline)) return capture_copy(place, from, to);
  const Elements target(to);
  explaining({"copy to", &place.device, &place.site}, target.storage, target.bytes,
             [&] { with_room(place.device, [&] { ElementCopy(place, from, to).run(); }); });
}

}  // namespace ferry::detail
