// Which borrowed memory each tensor lies over, so that two over the same bytes find each other.
#pragma once

#include <mutex>
#include <vector>

#include "ferry/framework/detail/locks.h"
#include "ferry/tensor/detail/state/footprint_index.h"

namespace ferry::detail {

class Copy;

/// A storage's entry in the process's table of borrowed memory. Two wraps that share a byte are
/// each other's *aliases*, unless both are read-only. Addresses of all devices are in one table,
/// since several may reach the same memory. A false match costs time, but no data.
class Wrap {
 public:
  /// One lock guards the table, and the `Block::busy` of every home. Take it before a storage's.
  using Lock = std::unique_lock<Mutex>;
  [[nodiscard]] static Lock lock();

  /// `bytes` are the storage's bytes that belong to the tensor, without the gaps of a strided wrap.
  /// Call it under the lock.
  Wrap(Copy& home, Footprint bytes);
  /// Takes the lock itself.
  ~Wrap();
  Wrap(const Wrap&) = delete;
  Wrap& operator=(const Wrap&) = delete;

  /// A wrap is *quiet* while it is known to have no value newer than the user's memory, and no open
  /// or unfinished write. A read skips its quiet aliases, so it stays cheap however many of them
  /// there are.
  enum class Among { kAll, kNotQuiet };

  /// Calls `visitor(alias, part)` for each alias that overlaps `bytes`. `part` is the piece of
  /// `bytes` that lies in the hull of the alias's bytes, as offsets in the alias's storage. This
  /// and the next two functions need the lock.
  void visit_aliases(const Footprint& bytes, Among among,
                     FunctionRef<void(Wrap&, const Footprint&)> visitor) const;
  bool has_aliases() const;
  /// Must not be called during `visit_aliases`.
  void set_quiet(bool is_quiet);

  /// Converts `part` from offsets in the alias's storage to offsets in this one.
  Footprint from(const Wrap& alias, const Footprint& part) const {
    return part.at(part.offset() + alias.base_ - base_);
  }

  /// The copy over the user's memory.
  Copy& home;
  const Footprint bytes;
  /// The requests that had a guard writing the memory when this wrap was made. This wrap is taken
  /// to be made from such a guard's address, so it does not conflict with that guard.
  std::vector<std::uint64_t> lenders;
  /// Set if the host ran out of memory while recording an alias's write, so that the cells may be
  /// wrong.
  bool has_lost_track = false;

 private:
  FootprintIndex& index(bool is_quiet) const;
  /// Calls `found` until it returns true, and returns whether it did.
  bool find_alias(const Footprint& addresses, Among among, FunctionRef<bool(Wrap&)> found) const;

  const std::size_t base_;
  const Footprint addresses_;
  const bool is_read_only_;
  bool is_quiet_ = false;
};

}  // namespace ferry::detail
