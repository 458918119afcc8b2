// A device's stream-ordered cache of memory blocks.
#pragma once

#include <boost/any.hpp>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "ferry/framework/detail/anchor.h"
#include "ferry/framework/detail/backlog.h"
#include "ferry/framework/detail/handover.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/timeline.h"
#include "ferry/framework/device.h"
#include "ferry/framework/extensions.h"

namespace ferry::detail {

struct Block {
  Block() = default;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  boost::any memory;
  void* address = nullptr;
  std::size_t size = 0;
  /// Work of an earlier owner, which the next one must be ordered after.
  Stamps busy;
  /// Evicted copies whose only bytes may still be in this block, because their saves are in flight.
  Handovers handovers;
  bool needs_poison = false;
  /// If set, the block is at this anchor's addresses, and is used only for the anchor's tensor.
  std::shared_ptr<Anchor> anchor;
};

/// Allocates and caches a device's blocks. It never evicts: when there is no room, `allocate`
/// returns null, and the caller decides what to free.
class Pool {
 public:
  /// Once the cache is above `cache_limit`, freeing gives idle blocks straight back.
  Pool(IDevice& device, const Hardware& hardware, std::size_t cache_limit);

  /// The size of the smallest block for `bytes`.
  static constexpr std::size_t rounded(std::size_t bytes) noexcept {
    return (bytes + kGranule - 1) / kGranule * kGranule;
  }
  static constexpr std::size_t kGranule = 256;

  /// A block of at least `bytes`, preferably one that `stream` can use without waiting. The call
  /// may block as `Backlog` describes. If there is no room, it waits for the cached blocks' work
  /// and frees them. If there is still none, it returns null, and sets `refusal` to the backend's
  /// message, or clears it if the budget is the cause.
  /// With an `anchor`, for which the caller's `try_take` has succeeded, the block is at its
  /// addresses.
  std::unique_ptr<Block> allocate(std::size_t bytes, Timeline& stream, std::string& refusal,
                                  const std::shared_ptr<Anchor>& anchor = nullptr);
  void free(std::unique_ptr<Block> block) noexcept;
  /// Waits for the cached blocks and gives them back.
  void release_cached();

  void set_budget(std::size_t bytes) noexcept { budget_ = bytes; }
  bool has_budget() const noexcept { return budget() != SIZE_MAX; }
  bool is_over_budget() const noexcept { return allocated() > budget(); }
  /// Gives the cache back if the budget has no room for it.
  void fit_cache_to_budget();
  std::size_t budget() const noexcept { return budget_.load(std::memory_order_relaxed); }
  /// The most that could ever fit.
  std::size_t limit() const noexcept { return std::min(budget(), capacity_); }
  /// The same for one block.
  std::size_t block_limit() const noexcept { return std::min(limit(), largest_block_); }
  std::size_t allocated() const noexcept { return allocated_.load(std::memory_order_relaxed); }
  /// How many blocks have been freed, by which a caller can tell that room may have appeared.
  std::uint64_t frees() const noexcept { return frees_.load(std::memory_order_relaxed); }

  void add_to(Stats& stats);

 private:
  using Cache = std::multimap<std::size_t, std::unique_ptr<Block>>;
  enum class Reuse { kIfCheap, kAnyway };

  std::unique_ptr<Block> take(std::size_t size, const Timeline& stream, Reuse reuse,
                              const Anchor* anchor);
  /// These two give null if there is no room, and set `refusal` to what the backend said.
  std::unique_ptr<Block> create(std::size_t size, std::string& refusal,
                                const std::shared_ptr<Anchor>& anchor);
  std::unique_ptr<Block> obtain(std::size_t size, const Timeline& stream, std::string& refusal,
                                const std::shared_ptr<Anchor>& anchor);
  void keep(std::unique_ptr<Block> block) noexcept;
  void limit_backlog(std::size_t size, std::size_t peak, const Timeline& stream);
  void make_room_in_cache(std::size_t size, bool wait);
  void release_idle_above(std::size_t limit, std::size_t goal);
  bool fits(std::size_t size) const noexcept {
    return allocated() <= budget() && size <= budget() - allocated();
  }
  void set_allocated_locked(std::size_t size) noexcept {
    allocated_.store(size, std::memory_order_relaxed);
  }

  IDevice& device_;
  const std::size_t capacity_;
  const std::size_t largest_block_;
  const std::size_t cache_limit_;
  IAddressing* const addressing_;
  IPoisoning* const poisoning_;

  Backlog backlog_;
  Mutex releasing_;  // Taken before `mutex_`.
  std::atomic<std::uint64_t> releases_{0};
  Mutex mutex_;
  Cache cache_;
  /// The map node of the block last taken from the cache. The next `free` reuses it, and so need
  /// not allocate.
  Cache::node_type spare_node_;
  // Includes the blocks that are still being created. Written under `mutex_`, but also read without
  // it.
  std::atomic<std::size_t> allocated_{0};
  std::atomic<std::size_t> budget_{SIZE_MAX};
  std::atomic<std::uint64_t> frees_{0};
  std::size_t creating_ = 0;
  std::size_t peak_ = 0;
  std::size_t cached_ = 0;
};

}  // namespace ferry::detail
