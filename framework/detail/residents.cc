#include "ferry/framework/detail/residents.h"

#include <algorithm>
#include <thread>

#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

using Status = Resident::Status;

// How far to look for a better victim, so that evicting costs the same however many there are.
constexpr std::size_t kReach = 32;
// About a minute: two threads that need room on the host could each be in the other's way.
constexpr int kMostPauses = 400'000;

bool was_tried(const Residents::Search& search, const Resident& resident) {
  return std::ranges::find(search.tried, &resident) != search.tried.end();
}

}  // namespace

void Residents::add(Resident& resident, const Search& search) noexcept {
  const std::lock_guard lock(mutex_);
  clock_.store(now() + 1, std::memory_order_relaxed);
  resident.last_use.store(now(), std::memory_order_relaxed);
  list_.insert(search.displaced_idle ? list_.begin() : list_.end(), resident);
}

void Residents::remove(Resident& resident) noexcept {
  const std::lock_guard lock(mutex_);
  if (!resident.is_linked()) return;
  if (hand_ == list_.iterator_to(resident)) ++hand_;
  list_.erase(list_.iterator_to(resident));
}

Resident* Residents::find_idle(const Search& search) {
  Resident* dirty = nullptr;
  for (std::size_t left = std::min(kReach, list_.size()); search.last_visit != 0 && left-- > 0;) {
    if (hand_ == list_.end()) hand_ = list_.begin();
    Resident& resident = *hand_++;
    if (resident.last_use >= search.last_visit || was_tried(search, resident)) continue;
    const Status status = resident.status();
    if (status == Status::kClean || status == Status::kAwaited) return &resident;
    if (status == Status::kDirty && !dirty) dirty = &resident;
  }
  if (dirty) hand_ = std::next(list_.iterator_to(*dirty));  // Its neighbours are likely idle too.
  return dirty;
}

Resident* Residents::find_latest(const Search& search, bool& passing) {
  Resident* best = nullptr;
  Status best_status = Status::kPassing;
  std::size_t seen = 0;
  for (auto it = list_.rbegin(); it != list_.rend() && best_status != Status::kClean; ++it) {
    if (best_status == Status::kDirty && ++seen > kReach) break;
    const Status status = was_tried(search, *it) ? Status::kInUse : it->status();
    passing |= status == Status::kPassing;
    if (status >= best_status) continue;
    best = &*it;
    best_status = status;
  }
  return best;
}

bool Residents::evict_one(Search& search, std::unique_lock<std::recursive_mutex>& alone) {
  for (;;) {
    std::unique_lock lock(mutex_);
    bool passing = false;
    Resident* const idle = find_idle(search);
    Resident* const victim = idle ? idle : find_latest(search, passing);
    if (!victim && !passing) return false;
    search.tried.reserve(search.tried.size() + 1);
    const std::function<bool()> evict = victim ? victim->begin_eviction() : nullptr;
    lock.unlock();
    if (!evict) {
      alone.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      alone.lock();
      return ++search.pauses < kMostPauses;
    }
    try {
      if (evict()) {
        search.displaced_idle |= idle != nullptr;
        return true;
      }
    } catch (const Error&) {
      if (!search.failure) search.failure = std::current_exception();
    }
    search.tried.push_back(victim);
  }
}

std::string Residents::describe_largest() {
  const std::lock_guard lock(mutex_);
  std::vector<const Resident*> all;
  for (const Resident& resident : list_) all.push_back(&resident);
  const auto shown = all.begin() + std::min<std::ptrdiff_t>(3, std::ssize(all));
  std::ranges::partial_sort(all, shown, std::greater(), &Resident::bytes);
  std::string text;
  for (auto it = all.begin(); it != shown; ++it) {
    text += (text.empty() ? "; the largest are " : ", ") + (*it)->describe();
  }
  return text;
}

}  // namespace ferry::detail
