#include "ferry/tensor/detail/wraps/aliases.h"

#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {
namespace {

void mark_aliased(Ledger& ledger, Copy& home) noexcept {
  ledger.is_aliased = true;
  ledger.copies.edit(home);  // What was known to be ready no longer is.
}

/// What a new wrap has to know of an alias.
struct Findings {
  Pieces outdated;
  std::vector<std::pair<Footprint, Stamp>> being_written;
};

void meet(Wrap& wrap, Wrap& alias, const Footprint& part, Findings& findings) {
  const Storage::Locked ledger(alias.home.storage);
  if (!ledger->is_unowned()) {
    ledger->catch_up();
    mark_aliased(*ledger, alias.home);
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
  Findings findings;
  bool has_aliases = false;
  home.wrap->visit_aliases(bytes, [&](Wrap& alias, const Footprint& part) {
    has_aliases = true;
    meet(*home.wrap, alias, part, findings);
  });
  if (!has_aliases) return;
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
    copy.wrap->visit_aliases(piece, [&](Wrap& alias, const Footprint& part) {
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

Wrap::Lock make_stale_in_aliases(Wrap& wrap, const Footprint& bytes) noexcept {
  Wrap::Lock lock = Wrap::lock();
  try {
    wrap.visit_aliases(bytes, [&](Wrap& alias, const Footprint& part) {
      const Storage::Locked ledger(alias.home.storage);
      if (ledger->is_unowned()) return;
      ledger->catch_up();
      ledger->copies.visit(part, [&](Copy& copy) { note_stale(ledger->copies.edit(copy), part); });
    });
  } catch (const std::bad_alloc&) {
    // A contiguous footprint needs no memory for the search.
    wrap.visit_aliases(bytes.hull(),
                       [](Wrap& alias, const Footprint&) { alias.has_lost_track = true; });
  }
  return lock;
}

}  // namespace ferry::detail
