#include "ferry/tensor/detail/storage.h"

#include "ferry/tensor/detail/claims/claim_wait.h"
#include "ferry/tensor/detail/state/ordering.h"
#include "ferry/tensor/detail/wraps/aliases.h"

namespace ferry::detail {
namespace {

bool is_only_in(const CopyTable& copies, const Copy& copy, const Footprint& bytes) {
  bool elsewhere = false;
  copies.visit(bytes, [&](const Copy& other) {
    elsewhere |= &other != &copy && !other.cells().all(bytes, [](const Cell& cell) {
      return cell.content == Content::kStale;
    });
  });
  return !elsewhere;
}

/// Notes a claim's work in the cells. Doing this twice is the same as doing it once.
void publish(CopyTable& copies, const Claim& claim, Ending ending, Point point, Stamps& to_settle) {
  Copy& copy = *claim.copy;
  if (!claim.writes()) return note_read(copies.edit(copy), claim.bytes, point, to_settle);
  if (ending == Ending::kAbandon)
    return note_arrival(copies.edit(copy), {&claim.bytes, 1}, point, Content::kStale);
  if (!copy.cells().all(claim.bytes, [](const Cell& cell) { return cell.exclusive; })) {
    copies.visit(claim.bytes, [&](Copy& other) {
      if (&other != &copy) note_stale(copies.edit(other), claim.bytes);
    });
  }
  note_write(copies.edit(copy), claim.bytes, point);
  FERRY_CHECK_THAT(is_only_in(copies, copy, claim.bytes), "a write leaves every other copy stale");
}

std::string called(const std::string& name) {
  return name.empty() ? "an unnamed tensor" : "tensor '" + name + "'";
}

}  // namespace

void Ledger::publish_leftovers() {
  claims.visit_leftovers([&](ClaimId id) {
    const auto& [ending, stamp] = claims[id].leftover;
    Stamps to_settle;
    publish(copies, claims[id].claim, ending, {*stamp.timeline, stamp.seq}, to_settle);
    forget_leftover(id);
  });
}

void Ledger::forget_leftover(ClaimId id) noexcept {
  unbind(id);
  claims[id].leftover = {};
  claims.free(id);
  --leftovers;
}

std::shared_ptr<Storage> Storage::create(std::size_t size, std::size_t element_size,
                                         std::string name) {
  return {new Storage(size, element_size, std::move(name)), orphan};
}

std::string Storage::describe(const Footprint& bytes) const {
  return to_string(bytes) + " of " + called(name_);
}

void Storage::require_writable() const {
  if (read_only_)
    throw Error(ErrorCode::kInvalidArgument,
                "cannot change " + called(name_) + ": it is read-only");
}

std::optional<ClaimId> Storage::try_claim(const Claim& claim, bool has_turn) {
  const Locked ledger(*this);
  ledger->catch_up();
  if (!ledger->admits(claim, has_turn)) return std::nullopt;
  return ledger->claims.open(claim);
}

ClaimId Storage::claim(const Claim& claim) {
  if (const auto id = try_claim(claim, !claim.queues())) return *id;
  for (ClaimWait waiting({{this, claim}});;) {
    waiting.wait();
    if (const auto id = try_claim(claim, true)) return *id;
  }
}

void Storage::cancel_claim(ClaimId id) noexcept {
  lock_.lock();
  ledger_.claims[id].ready = {};
  close_and_unlock(id, {});
}

void Storage::publish_and_unlock(ClaimId id, Ending ending, Timeline& stream,
                                 std::uint64_t seq) noexcept {
  Stamps to_settle;
  ClaimTable::Slot& slot = ledger_.claims[id];
  std::optional<AliasedWrite> aliased;
  if (ledger_.is_aliased && ending != Ending::kCancel && slot.claim.writes()) {
    Wrap& wrap = *ledger_.copies.borrowed()->wrap;
    lock_.unlock();
    aliased.emplace(wrap, slot.claim, stream);
    seq = stream.seq();  // `AliasedWrite` may have added a wait to the stream.
    lock_.lock();
  }
  // Whether an identical access can skip its look at the cells. After a write it can. After a read
  // it can only if no cell has changed since the read began.
  const bool stays_ready = ending == Ending::kPublish && !ledger_.is_aliased &&
                           (slot.claim.writes() || slot.ready.version == ledger_.copies.version());
  slot.ready = {};
  try {
    if (ending != Ending::kCancel)
      publish(ledger_.copies, slot.claim, ending, {stream, seq}, to_settle);
    if (stays_ready) slot.ready = {ledger_.copies.version(), stream.id(), seq};
  } catch (const std::bad_alloc&) {
    slot.leftover = {ending, {stream.shared_from_this(), seq}};
    ++ledger_.leftovers;
  }
  if (aliased) aliased->finish(ledger_);
  close_and_unlock(id, to_settle);
}

void Storage::close_and_unlock(ClaimId id, const Stamps& to_settle) noexcept {
  const ClaimTable::Slot& slot = ledger_.claims[id];
  const ClaimTable::Kind kind = ClaimTable::kind_of(slot.claim.intent);
  ledger_.claims.close(id);
  if (slot.leftover.ending == Ending::kCancel) {
    Copy* const copy = slot.claim.copy;
    if (copy && --copy->users == 0 && has_shed_) ledger_.copies.put_with_unused(*copy);
    ledger_.claims.free(id);
  }
  const bool sheds = begin_shedding();
  const bool awaited = ledger_.waiters != 0;
  lock_.unlock();
  if (awaited) wake_waiters(this);
  settle(to_settle);
  if (sheds) shed(kind == ClaimTable::Kind::kReader || kind == ClaimTable::Kind::kWriter);
}

void settle(const Stamps& readers) noexcept {
  for (const Stamp& reader : readers) {
    reader.try_mark();
    try {
      reader.poll();
    } catch (...) {  // Ignored: the read merely stays in the cells for longer.
    }
  }
}

void explaining(const Doing& doing, const Storage& storage, const Footprint& bytes,
                FunctionRef<void()> action) {
  const Cause cause(storage.name(), bytes.hull().begin, bytes.hull().end, doing.site);
  try {
    action();
  } catch (const Error& error) {
    throw Error(error.code(), std::string("cannot ") + doing.verb + " " + storage.describe(bytes) +
                                  (doing.device ? " on " + doing.device->name() : "") + ": " +
                                  error.what());
  }
}

}  // namespace ferry::detail
