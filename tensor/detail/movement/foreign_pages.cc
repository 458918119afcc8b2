#include "ferry/tensor/detail/movement/foreign_pages.h"

#include <map>
#include <mutex>

#include "ferry/framework/detail/locks.h"

namespace ferry::detail {
namespace {

class Taken {
 public:
  bool add(const std::byte* begin, const std::byte* end) {
    const std::lock_guard lock(mutex_);
    const auto next = begins_.upper_bound(begin);
    if (next != begins_.end() && std::less()(next->second, end)) return false;
    begins_.emplace_hint(next, end, begin);
    return true;
  }
  void remove(const std::byte* end) noexcept {
    const std::lock_guard lock(mutex_);
    begins_.erase(end);
  }

 private:
  Mutex mutex_;
  std::map<const std::byte*, const std::byte*> begins_;  // By their ends.
};

}  // namespace

std::shared_ptr<void> take_foreign_pages(const std::byte* start, std::size_t size) {
  Taken& taken = the<Taken>();
  if (!taken.add(start, start + size)) return nullptr;
  return {&taken, [end = start + size](Taken* all) { all->remove(end); }};
}

}  // namespace ferry::detail
