// Whole pages of host memory, and the pins that backends hold on them.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "ferry/backends/native/flat_box.h"
#include "ferry/framework/extensions.h"

namespace ferry::detail {

class Pages {
 public:
  /// Throws `kOutOfMemory`.
  explicit Pages(std::size_t bytes);

  static Pages& of(const native::FlatBox& box) noexcept { return *box.pages_; }

  std::byte* data() const noexcept { return memory_.get(); }

  /// Pins the pages until they are freed, unless that has been tried already.
  /// Returns whether they are pinned.
  bool pin(IPinning& pinning);

 private:
  std::size_t size_;
  std::shared_ptr<std::byte> memory_;
  std::mutex mutex_;
  std::map<const void*, std::shared_ptr<void>> pins_;
};

}  // namespace ferry::detail
