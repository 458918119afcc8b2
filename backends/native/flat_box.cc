#include "ferry/backends/native/flat_box.h"

#include <algorithm>
#include <mutex>

#include "ferry/backends/native/pages.h"
#include "ferry/framework/detail/locks.h"

namespace ferry::native {
namespace {

// Pinning works on whole pages and costs about the same for one as for many, so small boxes share
// a slab, which goes when its last box does.
constexpr std::size_t kSlabBytes = std::size_t{256} << 10;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kLargestInSlab = 0;  // So that overruns are seen.
#else
constexpr std::size_t kLargestInSlab = std::size_t{16} << 10;
#endif

struct Slab {
  detail::Mutex mutex;
  std::weak_ptr<detail::Pages> pages;
  std::size_t used = 0;
};

}  // namespace

FlatBox::FlatBox(std::size_t bytes) : size_(bytes) {
  if (bytes > kLargestInSlab) {
    pages_ = std::make_shared<detail::Pages>(bytes);
    data_ = pages_->data();
    return;
  }
  static Slab& slab = *new Slab;
  const std::size_t rounded =
      (std::max<std::size_t>(bytes, 1) + kAlignment - 1) & ~(kAlignment - 1);
  const std::lock_guard lock(slab.mutex);
  if (slab.used + rounded <= kSlabBytes) pages_ = slab.pages.lock();
  if (!pages_) {
    slab.pages = pages_ = std::make_shared<detail::Pages>(kSlabBytes, true);
    slab.used = 0;
  }
  data_ = pages_->data() + slab.used;
  slab.used += rounded;
}

}  // namespace ferry::native
