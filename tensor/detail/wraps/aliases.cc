#include "ferry/tensor/detail/wraps/aliases.h"

#include "ferry/framework/detail/interruption.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {
namespace {

using Among = Wrap::Among;

void mark_aliased(Ledger& ledger, Copy& home) noexcept {
  ledger.is_aliased = true;
  ledger.copies.edit(home);  // Changes the version, so that no access reuses an earlier readiness.
}

bool is_quiet(const Ledger& ledger, const Wrap& wrap) {
  return ledger.claims.count(ClaimTable::Kind::kWriter) == 0 &&
         wrap.home.cells().all(wrap.bytes, [](const Cell& cell) {
           return cell.is_current() && cell.write.done() && cell.producer.done();
         });
}

/// What a new wrap has to know of an alias.
struct Findings {
  Pieces outdated;
  std::vector<std::pair<Footprint, Stamp>> being_written;
  std::vector<Wrap*> quiet;
};

void meet(Wrap& wrap, Wrap& alias, const Footprint& part, Findings& findings) {
  const Storage::Locked ledger(alias.home.storage);
  if (!ledger->is_unowned()) {
    ledger->catch_up();
    mark_aliased(*ledger, alias.home);
    if (is_quiet(*ledger, alias)) findings.quiet.push_back(&alias);
  }
  ledger->claims.find(ClaimTable::Kind::kWriter, part, [&](const Claim& claim) {
    if (claim.copy == &alias.home) wrap.lenders.push_back(claim.by.request);
    return false;
  });
  alias.home.cells().visit(part, [&](const Footprint& piece, const Cell& cell) {
    if (cell.content != Content::kHeld || !cell.producer.done()) {
      findings.outdated.push_back(wrap.from(alias, piece));
    } else if (!cell.write.done() && !cell.write.failed()) {
      findings.being_written.emplace_back(wrap.from(alias, piece), cell.write);
    }
  });
}

}  // namespace

void enter_wrap(Copy& home, const Footprint& bytes) {
  const Wrap::Lock lock = Wrap::lock();
  home.wrap = std::make_unique<Wrap>(home, bytes);
  if (!home.wrap->has_aliases()) return;
  Findings findings;
  home.wrap->visit_aliases(bytes, Among::kNotQuiet, [&](Wrap& alias, const Footprint& part) {
    meet(*home.wrap, alias, part, findings);
  });
  for (Wrap* const alias : findings.quiet) alias->set_quiet(true);
  const Storage::Locked ledger(home.storage);
  mark_aliased(*ledger, home);
  CellMap& cells = ledger->copies.edit(home);
  for (const auto& [piece, write] : findings.being_written) {
    cells.update(
        {&piece, 1}, [](const Cell&) { return true; },
        [&work = write](Cell& cell) {
          cell.producer = work;
          cell.exclusive = false;
        });
  }
  for (const Footprint& piece : findings.outdated) note_stale(cells, piece);
}

void add_work_of_aliases(Copy& copy, std::span<const Footprint> pieces, Stamps& work) {
  if (!copy.wrap || !Storage::Locked(copy.storage)->is_aliased) return;
  const Wrap::Lock lock = Wrap::lock();
  for (const Stamp& stamp : copy.block->busy) work.add(stamp);
  for (const Footprint& piece : pieces) {
    copy.wrap->visit_aliases(piece, Among::kAll, [&](Wrap& alias, const Footprint& part) {
      for (const Stamp& stamp : alias.home.block->busy) work.add(stamp);
      const Storage::Locked ledger(alias.home.storage);
      if (!ledger->is_unowned()) ledger->catch_up();
      alias.home.cells().all(part, [&](const Cell& cell) {
        work.add(cell.write);
        for (const Stamp& read : cell.reads) work.add(read);
        return true;
      });
    });
  }
}

AliasedWrite::AliasedWrite(Wrap& wrap, const Claim& claim, Timeline& stream) noexcept
    : wrap_(wrap), claim_(claim) {
  try {
    if (claim.copy == &wrap.home) follow_other_writers(stream);
    wrap.visit_aliases(claim.bytes, Among::kAll,
                       [&](Wrap& alias, const Footprint& part) { make_stale(alias, part); });
  } catch (const std::bad_alloc&) {
    // Search again with the hull, which allocates nothing, and mark every alias there as
    // unreliable.
    wrap.visit_aliases(claim.bytes.hull(), Among::kAll,
                       [](Wrap& alias, const Footprint&) { alias.has_lost_track = true; });
  }
}

// An alias's guard on the user's memory may have ended while this guard was open. From now on only
// this write's stamp is recorded for the bytes, so it must come after that other write.
void AliasedWrite::follow_other_writers(Timeline& stream) {
  for (Stamps followed;; lock_.lock()) {
    const Stamps known = followed;
    wrap_.visit_aliases(claim_.bytes, Among::kNotQuiet, [&](Wrap& alias, const Footprint& part) {
      if (lends_to(alias)) return;
      const Storage::Locked ledger(alias.home.storage);
      alias.home.cells().all(part, [&](const Cell& cell) {
        followed.add(cell.write);
        return true;
      });
    });
    if (followed == known) return;
    lock_.unlock();
    // An interruption's exception would be lost in the catch below.
    const Interruption none(nullptr);
    for (const Stamp& write : followed) {
      try {
        stream.wait(write, Need::kOrder);
      } catch (...) {
        write.wait_quietly();
      }
    }
  }
}

bool AliasedWrite::lends_to(const Wrap& alias) const noexcept {
  return std::ranges::find(alias.lenders, claim_.by.request) != alias.lenders.end();
}

void AliasedWrite::make_stale(Wrap& alias, const Footprint& part) {
  const Storage::Locked ledger(alias.home.storage);
  if (ledger->is_unowned()) return;
  ledger->catch_up();
  if (!lends_to(alias)) return ledger->copies.make_stale(part);
  const auto is_at_rest = [](const Cell& cell) { return cell.is_current() && cell.write.done(); };
  for (const Footprint& piece : alias.home.cells().select(part, std::not_fn(is_at_rest)))
    overtaken_.push_back(wrap_.from(alias, piece));
  for (const Footprint& piece : alias.home.cells().select(part, is_at_rest))
    ledger->copies.make_stale(piece);
}

void AliasedWrite::finish(Ledger& ledger) noexcept {
  try {
    if (!overtaken_.empty()) ledger.catch_up();
    for (const Footprint& piece : overtaken_) note_stale(ledger.copies.edit(wrap_.home), piece);
  } catch (const std::bad_alloc&) {
    wrap_.has_lost_track = true;
  }
  lock_.unlock();
}

}  // namespace ferry::detail
