#include "ferry/tensor/detail/wraps/wrap.h"

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {
namespace {

struct Table {
  Mutex mutex;
  /// Indexed by `[is_read_only][is_quiet]`, so that a search can skip either kind.
  std::array<std::array<FootprintIndex, 2>, 2> indexes;
};

Table& table() { return the<Table>(); }

}  // namespace

Wrap::Lock Wrap::lock() { return Lock(table().mutex); }

Wrap::Wrap(Copy& home, Footprint bytes)
    : home(home),
      bytes(std::move(bytes)),
      base_(home.storage.borrowed_address()),
      addresses_(this->bytes.at(base_ + this->bytes.offset())),
      is_read_only_(home.storage.is_read_only()) {
  index(is_quiet_).insert(addresses_, reinterpret_cast<FootprintIndex::Id>(this));
}

Wrap::~Wrap() {
  const Lock held = lock();
  index(is_quiet_).erase(addresses_, reinterpret_cast<FootprintIndex::Id>(this));
}

FootprintIndex& Wrap::index(bool is_quiet) const {
  return table().indexes[is_read_only_][is_quiet];
}

void Wrap::set_quiet(bool is_quiet) {
  if (is_quiet == is_quiet_) return;
  const auto id = reinterpret_cast<FootprintIndex::Id>(this);
  index(is_quiet).insert(addresses_, id);
  index(std::exchange(is_quiet_, is_quiet)).erase(addresses_, id);
}

bool Wrap::find_alias(const Footprint& addresses, Among among,
                      FunctionRef<bool(Wrap&)> found) const {
  const auto offer = [&](FootprintIndex::Id id) {
    Wrap& alias = *reinterpret_cast<Wrap*>(id);
    return &alias != this && alias.addresses_.overlaps(addresses) && found(alias);
  };
  const auto search = [&](bool read_only) {
    const auto& [not_quiet, quiet] = table().indexes[read_only];
    return not_quiet.find(addresses, offer) ||
           (among == Among::kAll && quiet.find(addresses, offer));
  };
  return search(false) || (!is_read_only_ && search(true));
}

bool Wrap::has_aliases() const {
  return find_alias(addresses_, Among::kAll, [](Wrap&) { return true; });
}

void Wrap::visit_aliases(const Footprint& bytes, Among among,
                         FunctionRef<void(Wrap&, const Footprint&)> visitor) const {
  const Footprint wanted = bytes.at(base_ + bytes.offset());
  find_alias(wanted, among, [&](Wrap& alias) {
    wanted.clip(alias.addresses_.hull(), [&](const Footprint& part) {
      visitor(alias, part.at(part.offset() - alias.base_));
    });
    return false;
  });
}

}  // namespace ferry::detail
