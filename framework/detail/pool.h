// A device's stream-ordered cache of memory blocks.
#pragma once

#include <boost/any.hpp>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "ferry/framework/detail/timeline.h"
#include "ferry/framework/device.h"
#include "ferry/framework/extensions.h"

namespace ferry::detail {

struct Block {
  boost::any memory;
  void* address = nullptr;
  std::size_t size = 0;
  /// Work of an earlier owner, which the next one must be ordered after.
  Stamps busy;
  bool needs_poison = false;
};

class Pool {
 public:
  /// Once the cache is above `cache_limit`, freeing gives idle blocks straight back.
  Pool(IDevice& device, std::string device_name, std::size_t cache_limit);

  /// A block of at least `bytes`, best for use on `stream`. Before it throws `kOutOfMemory` it
  /// waits for the cached blocks and gives them back.
  std::unique_ptr<Block> allocate(std::size_t bytes, Timeline& stream);
  void free(std::unique_ptr<Block> block) noexcept;
  /// Waits for the cached blocks and gives them back. Returns whether there were any.
  bool release_cached();

  void add_to(Stats& stats);

 private:
  using Cache = std::multimap<std::size_t, std::unique_ptr<Block>>;
  enum class Reuse { kIfCheap, kAnyway };

  std::unique_ptr<Block> take(std::size_t size, const Timeline& stream, Reuse reuse);
  std::unique_ptr<Block> create(std::size_t size);
  std::unique_ptr<Block> obtain(std::size_t size, const Timeline& stream);
  void release_idle_above(std::size_t limit);
  void count_allocated_locked(std::size_t size);

  IDevice& device_;
  const std::string device_name_;
  const std::size_t cache_limit_;
  IAddressing* const addressing_;
  IPoisoning* const poisoning_;

  std::mutex mutex_;
  Cache cache_;
  std::size_t allocated_ = 0;
  std::size_t peak_ = 0;
  std::size_t cached_ = 0;
};

}  // namespace ferry::detail
