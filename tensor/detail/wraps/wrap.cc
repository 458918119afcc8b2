#include "ferry/tensor/detail/wraps/wrap.h"

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {
namespace {

struct Table {
  FootprintIndex& index(bool is_read_only) noexcept { return is_read_only ? read_only : writable; }

  Mutex mutex;
  // They are apart so that a read-only wrap never looks at the others of its kind.
  FootprintIndex read_only;
  FootprintIndex writable;
};

Table& table() {
  static Table& instance = *new Table;
  return instance;
}

}  // namespace

Wrap::Lock Wrap::lock() { return Lock(table().mutex); }

Wrap::Wrap(Copy& home, Footprint bytes)
    : home(home),
      bytes(std::move(bytes)),
      base_(reinterpret_cast<std::uintptr_t>(home.block->address)),
      addresses_(this->bytes.at(base_ + this->bytes.offset())),
      is_read_only_(home.storage.is_read_only()) {
  table().index(is_read_only_).insert(addresses_, reinterpret_cast<FootprintIndex::Id>(this));
}

Wrap::~Wrap() {
  const Lock held = lock();
  table().index(is_read_only_).erase(addresses_, reinterpret_cast<FootprintIndex::Id>(this));
}

void Wrap::visit_aliases(const Footprint& bytes,
                         FunctionRef<void(Wrap&, const Footprint&)> visitor) const {
  const Footprint wanted = bytes.at(base_ + bytes.offset());
  const auto offer = [&](FootprintIndex::Id id) {
    Wrap& alias = *reinterpret_cast<Wrap*>(id);
    if (&alias == this || !alias.addresses_.overlaps(wanted)) return false;
    wanted.clip(alias.addresses_.hull(), [&](const Footprint& part) {
      visitor(alias, part.at(part.offset() - alias.base_));
    });
    return false;
  };
  table().writable.find(wanted, offer);
  if (!is_read_only_) table().read_only.find(wanted, offer);
}

}  // namespace ferry::detail
