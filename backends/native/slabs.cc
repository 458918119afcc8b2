#include "ferry/backends/native/slabs.h"

#include <algorithm>
#include <bit>
#include <boost/intrusive/list.hpp>
#include <map>
#include <mutex>
#include <vector>

namespace ferry::detail {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{256} << 10;

/// Four sizes for each doubling, so that at most a fifth of a piece is wasted.
std::size_t piece_size(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 4, native::FlatBox::kAlignment);
  return (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
}

struct Slab : boost::intrusive::list_base_hook<> {
  explicit Slab(std::size_t piece_bytes) : piece_bytes(piece_bytes), free(pieces()) {
    std::ranges::generate(free, [next = pieces()]() mutable { return --next; });
  }
  std::size_t pieces() const noexcept { return kSlabBytes / piece_bytes; }

  Pages pages{kSlabBytes, true};
  const std::size_t piece_bytes;
  /// Kept apart from the pieces, so that those that were never used are never touched.
  std::vector<std::uint16_t> free;
};

class Slabs {
 public:
  static Slabs& instance() { return the<Slabs>(); }

  SlabPiece take(std::size_t size) {
    std::unique_lock lock(mutex_);
    boost::intrusive::list<Slab>& roomy = with_room_[size];
    if (roomy.empty()) roomy.push_back(*new Slab(size));
    Slab& slab = roomy.front();
    const std::uint16_t index = slab.free.back();
    slab.free.pop_back();
    if (slab.free.empty()) roomy.pop_front();
    lock.unlock();
    return {{&slab.pages, [&slab, index](Pages*) { instance().give_back(slab, index); }},
            slab.pages.data() + index * size};
  }

 private:
  void give_back(Slab& slab, std::uint16_t index) noexcept {
    std::unique_lock lock(mutex_);
    boost::intrusive::list<Slab>& roomy = with_room_.find(slab.piece_bytes)->second;
    if (slab.free.empty()) roomy.push_back(slab);
    slab.free.push_back(index);
    if (slab.free.size() < slab.pieces()) return;
    roomy.erase(roomy.iterator_to(slab));
    lock.unlock();  // Unpinning may wait for a device.
    delete &slab;
  }

  Mutex mutex_;
  /// By the size of their pieces. A slab is owned by the pieces that are taken from it.
  std::map<std::size_t, boost::intrusive::list<Slab>> with_room_;
};

}  // namespace

SlabPiece take_from_slab(std::size_t bytes) { return Slabs::instance().take(piece_size(bytes)); }

}  // namespace ferry::detail
