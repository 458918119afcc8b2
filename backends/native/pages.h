// Whole pages of host memory, and the pins that backends hold on them.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "ferry/backends/native/flat_box.h"
#include "ferry/framework/extensions.h"

namespace ferry::detail {

class Pages {
 public:
  /// Throws `kOutOfMemory`. Pages that are `shared` by small boxes are pinned at first use.
  explicit Pages(std::size_t bytes, bool shared = false);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  /// Null for memory that is not Ferry's, and so is not Ferry's to pin.
  static Pages* of(const native::FlatBox& box) noexcept { return box.pages_.get(); }

  std::byte* data() const noexcept { return memory_.get(); }

  bool is_pinned(const IPinning& pinning);
  /// Counts a trip, and says whether earlier ones have made pinning worth its cost.
  bool travels_again(std::size_t bytes) noexcept;
  /// Pins the pages until they are freed, unless the backend has refused or FERRY_PINNED_LIMIT is
  /// reached. Returns whether they are pinned.
  bool pin(IPinning& pinning);

 private:
  std::size_t size_;
  std::shared_ptr<std::byte> memory_;
  std::atomic<std::size_t> travelled_;
  std::atomic<const void*> last_pinned_for_{nullptr};
  std::mutex mutex_;
  bool counted_ = false;
  std::map<const void*, std::shared_ptr<void>> pins_;
};

}  // namespace ferry::detail
