// Whole pages of host memory, and the pins that backends hold on them.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "ferry/backends/native/flat_box.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/extensions.h"

namespace ferry::detail {

/// `bytes`, rounded up.
std::size_t whole_pages(std::size_t bytes);

/// A range of host memory, with the record of which parts of it are pinned.
///
/// Pinning commits the pages, and costs about as much as one copy through a staging buffer. So
/// memory is pinned in chunks of `kChunk`, and only those chunks that are transferred repeatedly.
/// Adjacent chunks that are pinned together share one pin, and form a `Stretch`.
///
/// CUDA and NVIDIA's OpenCL have one driver underneath, which refuses a copy that runs past the end
/// of either's pin, perhaps even one that was made after the copy was enqueued. So every backend
/// pins the same stretches, and an edge never appears inside memory that is pinned already.
class Pages {
 public:
  static constexpr std::size_t kChunk = std::size_t{2} << 20;

  /// Throws `kOutOfMemory`. Pages that are `shared` by small boxes are pinned at first use.
  explicit Pages(std::size_t bytes, bool shared = false);
  /// Over the user's memory, in whole pages. Backends hold `memory` while they have it pinned.
  Pages(std::shared_ptr<std::byte> memory, std::size_t size) noexcept;
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  /// Null for memory that is not Ferry's to pin.
  static Pages* of(const native::FlatBox& box) noexcept { return box.pages_.get(); }

  /// Makes `box`, which lies in the user's memory, use `pages` for its pins.
  static void attach(native::FlatBox& box, std::shared_ptr<Pages> pages) noexcept {
    box.pages_ = std::move(pages);
  }
  /// Gives up the pins and the memory. No transfer may follow.
  void let_go() noexcept;

  /// Gives the system the memory back and keeps the addresses, unless other boxes share the pages
  /// or a backend has pinned any: the device would go on using the old ones.
  void decommit() noexcept;

  std::byte* data() const noexcept { return memory_.get(); }

  /// One transfer from or to these pages.
  struct Trip {
    std::vector<std::size_t> chunks = {};  // The indices of those that it touches, in order.
    std::size_t start = 0;                 // The offset of its first byte.
    std::size_t bytes = 0;
    bool is_urgent = false;
  };

  /// Whether one pin is known to cover all the pages.
  bool is_one_pin(const IPinning& pinning) const noexcept {
    return one_pin_for_.load(std::memory_order_acquire) == pinning.pin_domain();
  }
  /// The same for the bytes [begin, end).
  bool is_in_one_pin(const IPinning& pinning, std::size_t begin, std::size_t end);
  /// Counts a transfer, and returns whether all of its chunks are pinned. If the transfers so far
  /// justify it, pins those chunks until the pages are freed, unless the backend has refused before
  /// or FERRY_PINNED_LIMIT is reached.
  bool pin_for(IPinning& pinning, const Trip& trip);
  /// Whether any pin covers less than all the pages.
  bool has_edges() const noexcept { return has_edges_.load(std::memory_order_acquire); }
  /// The offsets between `begin` and `end` at which any backend's pin starts or ends, in order.
  std::vector<std::size_t> edges(std::size_t begin, std::size_t end);

 private:
  struct Chunk {
    std::size_t travelled = 0;  // Bytes.
    std::size_t last_start = SIZE_MAX;
    unsigned trips = 0;
    bool is_counted = false;  // Against the limit.
  };
  /// The chunks [first, last), and the pins on them by `IPinning::pin_domain`.
  struct Stretch {
    std::size_t first;
    std::size_t last;
    std::map<const void*, std::shared_ptr<void>> pins = {};
  };

  std::size_t size_of(std::size_t chunk) const noexcept;
  /// Null if no backend has pinned the chunk.
  const Stretch* stretch_at(std::size_t chunk) const noexcept;
  std::vector<Stretch> unpinned_for(const IPinning& pinning, const Trip& trip) const;
  bool count_trip(const Trip& trip, const std::vector<std::size_t>& unpinned);
  bool count_as_pinned(const std::vector<std::size_t>& chunks);
  bool pin(IPinning& pinning, const Stretch& stretch);

  std::size_t size_;
  std::shared_ptr<std::byte> memory_;
  bool is_shared_ = false;
  std::atomic<const void*> one_pin_for_{nullptr};
  std::atomic<bool> has_edges_{false};
  Mutex mutex_;
  std::size_t counted_ = 0;
  std::vector<Chunk> chunks_;                 // Empty until the first trip.
  std::map<std::size_t, Stretch> stretches_;  // By `last`.
  std::set<const void*> refusing_domains_;
};

}  // namespace ferry::detail
