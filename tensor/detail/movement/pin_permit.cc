#include "ferry/tensor/detail/movement/pin_permit.h"

#include <map>

#include "ferry/backends/native/pages.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/thread_pool.h"
#include "ferry/framework/detail/timeline.h"
#include "ferry/tensor/detail/claims/hidden_wait.h"
#include "ferry/tensor/detail/movement/foreign_pages.h"

namespace ferry::detail {
namespace {

/// The permission to pin one allocation. All tensors in the allocation share it.
class Permit {
 public:
  Permit(std::byte* start, std::size_t size, std::shared_ptr<const void> owner,
         std::shared_ptr<void> taken)
      : taken_(std::move(taken)),
        pages_(std::make_shared<Pages>(memory(start, std::move(owner)), size)) {}
  ~Permit() {
    try {
      // Unpinning may wait for the device's streams, so inside a stream's function it is left to
      // another thread.
      if (Timeline::inside_function()) {
        run_in_pool([pages = pages_, taken = taken_] { pages->let_go(); });
        return;
      }
    } catch (...) {  // Ignored: unpin on this thread after all.
    }
    const HiddenWait waiting;
    pages_->let_go();
  }
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;

  const std::shared_ptr<Pages>& pages() const noexcept { return pages_; }

 private:
  /// The pointer that a backend holds while it has a pin. With no owner, the pointer owns nothing,
  /// which tells the backend that it cannot put off unpinning.
  std::shared_ptr<std::byte> memory(std::byte* start, std::shared_ptr<const void> owner) const {
    if (!owner) return {std::shared_ptr<void>(), start};
    return {start, [owner = std::move(owner), taken = taken_](std::byte*) {}};
  }

  const std::shared_ptr<void> taken_;
  const std::shared_ptr<Pages> pages_;
};

/// Null if the allocation cannot be pinned.
std::shared_ptr<Permit> permit_for(std::span<const std::byte> allocation,
                                   const std::shared_ptr<const void>& owner) {
  struct Known {
    Mutex mutex;
    std::map<std::pair<const std::byte*, std::size_t>, std::weak_ptr<Permit>> permits;
    std::size_t prune_at = 0;
  };
  Known& known = the<Known>();
  const std::lock_guard lock(known.mutex);
  if (known.permits.size() >= known.prune_at) {
    std::erase_if(known.permits, [](const auto& entry) { return entry.second.expired(); });
    known.prune_at = 2 * known.permits.size() + 16;
  }
  std::weak_ptr<Permit>& entry = known.permits[{allocation.data(), allocation.size()}];
  if (std::shared_ptr<Permit> permit = entry.lock()) return permit;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(allocation.data()) % whole_pages(1);
  std::byte* const start = const_cast<std::byte*>(allocation.data()) - lead;
  const std::size_t size = whole_pages(lead + allocation.size());
  std::shared_ptr<void> taken = take_foreign_pages(start, size);
  if (!taken) return nullptr;
  auto permit = std::make_shared<Permit>(start, size, owner, std::move(taken));
  entry = permit;
  return permit;
}

}  // namespace

std::shared_ptr<const void> allow_pinning(native::FlatBox& box,
                                          std::span<const std::byte> allocation,
                                          std::shared_ptr<const void> owner) {
  const std::shared_ptr<Permit> permit = permit_for(allocation, owner);
  if (!permit) return owner;
  Pages::attach(box, permit->pages());
  // The second of a pair is destroyed first, so the pins end before the owner goes.
  return std::make_shared<std::pair<std::shared_ptr<const void>, std::shared_ptr<Permit>>>(
      std::move(owner), permit);
}

}  // namespace ferry::detail
