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

  /// `bytes` are those of the storage that are the tensor's. Under the lock.
  Wrap(Copy& home, Footprint bytes);
  /// Not under the lock.
  ~Wrap();
  Wrap(const Wrap&) = delete;
  Wrap& operator=(const Wrap&) = delete;

  /// A wrap is *quiet* while it is known to have nothing newer than the memory, and no write open
  /// or unfinished. Only a write has to look at those, so any number of them may be read cheaply.
  enum class Among { kAll, kNotQuiet };

  /// Calls `visitor(alias, part)` for the parts of `bytes` that lie in each alias's storage, as
  /// bytes of that storage. It has some in common with the alias's own. These three need the lock.
  void visit_aliases(const Footprint& bytes, Among among,
                     FunctionRef<void(Wrap&, const Footprint&)> visitor) const;
  bool has_aliases() const;
  /// Not during a visit.
  void set_quiet(bool is_quiet);

  /// The same memory as bytes of this storage.
  Footprint from(const Wrap& alias, const Footprint& part) const {
    return part.at(part.offset() + alias.base_ - base_);
  }

  /// The copy over the user's memory.
  Copy& home;
  const Footprint bytes;
  /// The requests that were writing the memory when it was wrapped. Their guards lend it to this.
  std::vector<std::uint64_t> lenders;
  /// The host had no memory for noting an alias's write, so the cells may be wrong.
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
