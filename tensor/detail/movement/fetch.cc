#include "ferry/tensor/detail/movement/fetch.h"

#include "ferry/tensor/detail/movement/plan.h"
#include "ferry/tensor/detail/residency/departed.h"
#include "ferry/tensor/detail/residency/placement.h"
#include "ferry/tensor/detail/state/missing.h"
#include "ferry/tensor/detail/wraps/aliases.h"

namespace ferry::detail {
namespace {

using Purpose = Transfer::Purpose;
using Extent = Transfer::Outcome::Extent;

[[noreturn]] void throw_uninitialised(const Footprint& bytes) {
  throw Error(ErrorCode::kUninitialized,
              to_string(bytes) + " were never written, or were discarded");
}

/// A save runs even if the work that wrote the source fails. So each target cell keeps that work as
/// its `producer`, and a later reader gets the failure.
void note_saved(CopyTable& copies, const Leg& leg, Copy& target, Point written) {
  if (leg.work.empty())
    return note_arrival(copies.edit(target), leg.pieces, written, Content::kSaved);
  for (const Footprint& bytes : leg.pieces) {
    leg.source->cells().visit(bytes, [&](const Footprint& piece, const Cell& cell) {
      note_arrival(copies.edit(target), {&piece, 1}, written, Content::kSaved,
                   cell.write.done() ? cell.producer : cell.write);
    });
  }
}

/// Enqueues a leg, and records it in the cells of both copies. For a save, returns the stamp after
/// which the source has been read.
Stamp move(const Leg& leg, Copy& target, const Dependencies& target_work, Lead lead,
           Purpose purpose) {
  Copy& source = *leg.source;
  Transfer transfer{source, target, {}, leg.work, target_work, hull(leg.pieces), lead, purpose};
  transfer.regions.add(leg.pieces, source.extent, target.extent);
  Stamp read;
  Stamps to_settle;
  transfer.run([&](const Transfer::Outcome& outcome) {
    const Storage::Locked ledger(source.storage);
    CopyTable& copies = ledger->copies;
    if (!leg.work.empty() || !target_work.empty()) ledger->crossings.crossed();
    // Update the source first. If the host runs out of memory in between, the target is merely not
    // current.
    note_copied(copies.edit(source), leg.pieces, outcome.read, to_settle);
    if (outcome.extent == Extent::kNone)
      return note_copied(copies.edit(target), leg.pieces, outcome.written, to_settle);
    if (outcome.extent != Extent::kAll || purpose == Purpose::kCopy) {
      return note_arrival(copies.edit(target), leg.pieces, outcome.written,
                          outcome.extent == Extent::kAll ? Content::kFetched : Content::kStale);
    }
    read = outcome.read.stamp();
    source.forget_decided_saves();
    source.saves.add(read);
    if (!outcome.written.is(read)) source.relays.add(outcome.written.stamp());
    note_saved(copies, leg, target, outcome.written);
  });
  settle(to_settle);
  return read;
}

/// Transfers through the host, between two devices that have no route. The host's copy becomes
/// current as a side effect. The transfer goes in chunks, so that one chunk's upload overlaps the
/// next chunk's download.
void detour(const Leg& leg, Copy& target, const Footprint& within, Lead lead) {
  constexpr std::size_t kChunks = 16;
  constexpr std::size_t kLeastChunk = std::size_t{4} << 20;
  constexpr std::size_t kPage = 4096;
  const Footprint around = cover(leg.pieces, within);
  Requester requester{calling_thread()};
  Copy& stop = place(target.storage, host_state(), around, requester).copy;
  const std::size_t chunk_bytes = std::max(total_size(leg.pieces) / kChunks + 1, kLeastChunk);
  std::vector<Pieces> chunks = cut(leg.pieces, (chunk_bytes + kPage - 1) / kPage * kPage);
  for (Pieces& chunk : chunks) {
    lead.has_more = &chunk != &chunks.back();
    fetch(stop, around, chunk, Lead::nobody(), Gaps::kRefuse);
    const Dependencies target_work = work_in_the_way(target, chunk);
    move(leg_from(stop, std::move(chunk)), target, target_work, lead, Purpose::kCopy);
  }
}

/// A download that the host is not waiting for is made a save, so that its source can be evicted
/// before the download ends.
bool can_be_a_save(const Leg& leg, const Copy& target, Lead lead) {
  return lead.kind != Lead::Kind::kHost && target.device->is_host() &&
         !leg.source->device->is_host() && leg.arriving.empty();
}

}  // namespace

void fetch(Copy& target, const Footprint& within, std::span<const Footprint> wanted, Lead lead,
           Gaps gaps) {
  Storage& storage = target.storage;
  const ScopedClaim claim(storage, within, Intent::kFetch, *target.device);
  FetchPlan plan = plan_fetch(target, within, wanted);
  // The missing bytes may be in an evicted copy whose save has failed. Plan again even if this
  // thread rescues nothing, because another thread may just have done so.
  for (bool again = true; again && !plan.gaps.empty();) {
    again = rescue_departed(storage, within);
    plan = plan_fetch(target, within, wanted);
  }
  if (!plan.gaps.empty() && gaps == Gaps::kRefuse) throw_uninitialised(plan.gaps.front());
  if (plan.legs.empty()) return;

  if (plan.has_departed) forget_departed(storage);
  if (plan.target_has_inherited) plan.target_work.data = inherited_saves(target);
  add_work_of_aliases(target, wanted, plan.target_work.order);
  for (const Leg& leg : plan.legs) {
    const bool is_host_link = leg.source->device->is_host() || target.device->is_host();
    if (!is_host_link && find_route(*leg.source, target) == Route::kNone) {
      detour(leg, target, within, lead);
    } else {
      move(leg, target, plan.target_work, lead,
           can_be_a_save(leg, target, lead) ? Purpose::kSave : Purpose::kCopy);
    }
  }
}

void save(Copy& source, Copy& target, const Pieces& pieces, Stamps& saves) {
  const ScopedClaim claim(source.storage, source.extent, Intent::kFetch, *target.device);
  const Dependencies target_work = work_in_the_way(target, pieces);
  const Leg leg = leg_from(source, pieces);
  saves.reserve(saves.size() + 1);
  saves.add(move(leg, target, target_work, Lead::nobody(), Purpose::kEviction));
}

Dependencies work_in_the_way(Copy& target, std::span<const Footprint> pieces) {
  Dependencies work{inherited_saves(target), {}};
  add_work_of_aliases(target, pieces, work.order);
  const Storage::Locked ledger(target.storage);
  for (const Footprint& piece : pieces) {
    target.cells().all(piece, [&](const Cell& cell) {
      work.add(cell, {.reads = false, .writes = true});
      return true;
    });
  }
  return work;
}

Leg leg_from(Copy& source, Pieces pieces) {
  Leg leg{&source, std::move(pieces)};
  const Storage::Locked ledger(source.storage);
  for (const Footprint& piece : leg.pieces) {
    const bool is_there = source.cells().all(piece, [&](const Cell& cell) {
      leg.add(cell);
      return cell.content != Content::kStale;
    });
    if (!is_there)
      throw Error(ErrorCode::kDevice, "the transfer to " + source.device->name() + " failed");
  }
  return leg;
}

void wait_on_host(Copy& copy, std::span<const Footprint> pieces, Use use) {
  Dependencies work;
  {
    const Storage::Locked ledger(copy.storage);
    for (const Footprint& piece : pieces) {
      copy.cells().all(piece, [&](const Cell& cell) {
        work.add(cell, {use.reads && cell.content != Content::kStale, use.writes});
        return true;
      });
    }
  }
  if (use.writes) add_work_of_aliases(copy, pieces, work.order);
  wait_for(work, calling_thread());
}

void require_initialised(const Ledger& ledger, const Footprint& bytes, std::size_t size) {
  const auto has = [](const Cell& cell) { return cell.content != Content::kStale; };
  Copies copies;
  ledger.copies.visit(bytes, [&](Copy& copy) { copies.push_back(&copy); });
  if (copies.size() == 1 && copies.front()->cells().all(bytes, has)) return;
  Missing missing({bytes}, copies.size(), size);
  for (const Copy* copy : copies) missing.take(copy->cells(), copy->extent, has);
  if (!missing.empty()) throw_uninitialised(missing.rest().front());
}

void note_source(Copy& source, std::span<const Footprint> pieces, Point read) {
  Stamps to_settle;
  {
    const Storage::Locked ledger(source.storage);
    for (const Footprint& piece : pieces)
      note_read(ledger->copies.edit(source), piece, read, to_settle);
  }
  settle(to_settle);
}

}  // namespace ferry::detail
