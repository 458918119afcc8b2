// How a storage gets the bytes that were last written through an alias.
#include <deque>
#include <thread>

#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/state/missing.h"
#include "ferry/tensor/detail/wraps/aliases.h"

namespace ferry::detail {
namespace {

using Among = Wrap::Among;
using Kind = ClaimTable::Kind;

constexpr int kMostWriteBacks = 3;

constexpr auto is_current = [](const Cell& cell) { return cell.is_current(); };

bool is_at_home(const Claim& claim, const Wrap& wrap) {
  return claim.device == wrap.home.device.get() && wrap.home.kind == Copy::Kind::kBorrowed;
}

/// The parts of `pieces` that are current in no copy.
Pieces current_nowhere(const Ledger& ledger, Pieces pieces, std::size_t size) {
  Copies copies;
  ledger.copies.visit(hull(pieces), [&](Copy& copy) { copies.push_back(&copy); });
  Missing missing(std::move(pieces), copies.size(), size);
  for (const Copy* copy : copies) missing.take(copy->cells(), copy->extent, is_current);
  return missing.rest();
}

/// One look at the aliases of a claim's bytes, under the lock of the table of wraps.
class Look {
 public:
  Look(Wrap& wrap, const Claim& claim) : wrap_(wrap), storage_(wrap.home.storage), claim_(claim) {}

  enum class Outcome { kDone, kMustWriteBack, kMustPause };

  Outcome run() {
    const Wrap::Lock lock = Wrap::lock();
    if (wrap_.has_lost_track) {
      throw Error(ErrorCode::kOutOfMemory,
                  "the host was out of memory when its memory was written through another tensor; "
                  "wrap it again");
    }
    wrap_.home.block->busy.forget_ended();
    if (claim_.writes()) wrap_.set_quiet(false);
    wrap_.visit_aliases(claim_.bytes, claim_.writes() ? Among::kAll : Among::kNotQuiet,
                        [&](Wrap& alias, const Footprint& part) { refuse_conflicts(alias, part); });
    for (const Footprint& gap : gaps(claim_.bytes)) {
      wrap_.visit_aliases(gap, Among::kNotQuiet,
                          [&](Wrap& alias, const Footprint& part) { take(alias, part); });
    }
    if (must_pause_) return Outcome::kMustPause;
    if (!write_backs_.empty()) return Outcome::kMustWriteBack;
    trust_memory(claim_.bytes);
    forget_aliases_if_alone();
    return Outcome::kDone;
  }

  /// Enqueues the write-backs that `run` has planned. Call it with no lock held.
  void write_back() {
    for (WriteBack& one : write_backs_)
      fetch(one.home, one.bytes, {&one.bytes, 1}, Lead::nobody(), Gaps::kSkip);
  }

 private:
  struct WriteBack {
    WriteBack(Copy& home, const Footprint& bytes) : home(home), bytes(bytes) {}

    Copy& home;
    const Footprint bytes;
    std::optional<ScopedClaim> claim;  // It keeps the alias alive, too.
  };

  [[noreturn]] static void refuse(const Wrap& alias, const Claim& open) {
    throw Error(ErrorCode::kAccessConflict,
                "its memory is also wrapped as " + alias.home.storage.describe(open.bytes) +
                    ", which an open guard " + (open.writes() ? "writes" : "reads"));
  }

  /// Throws if the claim conflicts with an open claim of `alias`. Two guards that both use the
  /// user's memory do not conflict: they see each other's writes, as any two pointers do.
  void refuse_conflicts(const Wrap& alias, const Footprint& part) {
    const auto check = [&](const Claim& open) {
      if (open.covers_parts() && open.by.request == claim_.by.request) return false;
      if (is_at_home(claim_, wrap_) && is_at_home(open, alias)) return false;
      if (!open.writes()) {
        // Another thread's read may still be fetching the old bytes, and would mark them as current
        // after this write had made them stale.
        const bool is_ready = open.is_this_threads() || open.by.thread == Claimant::kExported;
        if (!is_ready && (open.intent == Intent::kRead || open.intent == Intent::kCopyOut))
          refuse(alias, open);
        // So may a merge of the alias's copies. Drops and evictions look the same, so wait for all.
        must_pause_ |=
            open.intent == Intent::kDrop && !is_ready && !was_lost_in_fork(open.by.thread);
      } else if (claim_.writes() || open.by.request != claim_.by.request) {
        if (std::ranges::find(wrap_.lenders, open.by.request) == wrap_.lenders.end())
          refuse(alias, open);
      }
      return false;
    };
    const Storage::Locked ledger(alias.home.storage);
    ledger->claims.find(Kind::kWriter, part, check);
    if (!claim_.writes()) return;
    ledger->claims.find(Kind::kReader, part, check);
    ledger->claims.find(Kind::kChore, part, check);
  }

  Pieces gaps(const Footprint& bytes) const {
    const Storage::Locked ledger(storage_);
    ledger->catch_up();
    return current_nowhere(*ledger, {bytes}, storage_.size());
  }

  /// Copies the cells that are current in the alias's home to this storage's home, and plans a
  /// write-back of the rest.
  void take(Wrap& alias, const Footprint& part) {
    std::vector<std::pair<Footprint, Cell>> found;
    Pieces absent;
    Storage::Locked theirs(alias.home.storage);
    if (!theirs->is_unowned()) theirs->catch_up();
    alias.home.cells().visit(part, [&](const Footprint& piece, const Cell& cell) {
      cell.is_current() ? void(found.emplace_back(wrap_.from(alias, piece), cell))
                        : absent.push_back(piece);
    });
    if (!absent.empty() && !theirs->is_unowned()) plan_write_back(*theirs, alias, absent);
    theirs.unlock();

    const Storage::Locked ledger(storage_);
    for (const auto& [piece, cell] : found) {
      ledger->copies.edit(wrap_.home)
          .update({&piece, 1}, std::not_fn(is_current),
                  [&, &model = cell](Cell& own) { imitate(model, own); });
    }
  }

  void plan_write_back(Ledger& theirs, Wrap& alias, const Pieces& absent) {
    Storage& storage = alias.home.storage;
    for (const Footprint& piece : absent) {
      if (total_size(current_nowhere(theirs, {piece}, storage.size())) == piece.size()) continue;
      const Claim reading{piece, Intent::kCopyOut, alias.home.device.get(), claim_.by};
      bool is_being_replaced = false;
      const bool is_blocked = theirs.claims.find_conflicts(reading, [&](const Claim& open) {
        is_being_replaced = open.copy == &alias.home;
        const bool passes = ClaimTable::kind_of(open.intent) == Kind::kChore &&
                            !open.is_this_threads() && !was_lost_in_fork(open.by.thread);
        if (!is_being_replaced && !passes) refuse(alias, open);
        return true;
      });
      must_pause_ |= is_blocked && !is_being_replaced;
      if (is_blocked) continue;
      WriteBack& one = write_backs_.emplace_back(alias.home, piece);
      one.claim.emplace(storage, theirs.claims.open(reading));
    }
  }

  void imitate(const Cell& model, Cell& own) const {
    if (!model.write.done() && model.write != own.write) {
      // A cell lists only the reads since its write, so move the earlier work to the block's list.
      Stamps& busy = wrap_.home.block->busy;
      busy.add(own.write);
      for (const Stamp& read : own.reads) busy.add(read);
      own.reads.clear();
      own.write = model.write;
    } else if (own.write.failed() && model.write != own.write) {
      own.write = {};
    }
    own.content = model.write.done() ? Content::kHeld : model.content;
    own.producer = model.producer;
    own.exclusive = false;
  }

  /// Marks as current in the user's memory the bytes that are still current nowhere. They were last
  /// written by an alias that has gone, or were discarded, so that memory has the only value left.
  void trust_memory(const Footprint& bytes) const {
    const Pieces rest = gaps(bytes);
    const Storage::Locked ledger(storage_);
    ledger->copies.edit(wrap_.home).update(rest, std::not_fn(is_current), [](Cell& cell) {
      cell.content = Content::kHeld;
    });
  }

  /// If no alias is left, lets this storage's accesses take the hot path again.
  void forget_aliases_if_alone() const {
    if (!wrap_.home.block->busy.empty() || wrap_.has_aliases()) return;
    wrap_.set_quiet(false);  // Its writes will take the hot path, which does not clear this flag.
    trust_memory(wrap_.bytes);
    Storage::Locked(storage_)->is_aliased = false;
  }

  Wrap& wrap_;
  Storage& storage_;
  const Claim& claim_;
  std::deque<WriteBack> write_backs_;
  bool must_pause_ = false;
};

}  // namespace

void catch_up_with_aliases(Storage& storage, ClaimId id) {
  if (!storage.is_borrowed()) return;
  Storage::Locked ledger(storage);
  if (!ledger->is_aliased) return;
  const Claim claim = ledger->claims[id].claim;
  Wrap& wrap = *ledger->copies.borrowed()->wrap;
  ledger.unlock();
  for (int write_backs = 0;;) {
    std::optional<Look> look(std::in_place, wrap, claim);
    const Look::Outcome outcome = look->run();
    if (outcome == Look::Outcome::kDone) return;
    if (outcome == Look::Outcome::kMustPause) {
      look.reset();  // Another thread is evicting or merging the alias's copy.
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    } else if (++write_backs <= kMostWriteBacks) {
      look->write_back();
    } else if (claim.intent == Intent::kWriteOnly) {
      return;
    } else {
      throw Error(ErrorCode::kDevice,
                  "it was last written through another tensor over the same memory, and that "
                  "tensor's write-back fails");
    }
  }
}

}  // namespace ferry::detail
