// What holds a device's memory, and which of it to evict.
#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace ferry::detail {

class Resident : public boost::intrusive::list_base_hook<> {
 public:
  enum class Status {
    kClean,    // All that it holds is current elsewhere.
    kDirty,    // Evicting it means saving some first.
    kAwaited,  // It was prefetched, and has not been used yet.
    kPassing,  // Another thread is copying from it.
    kInUse,
  };

  // These three are called under the list's lock.
  virtual Status status() = 0;
  /// Reserves it, and returns what evicts it; or nothing, if it is no longer free. The result
  /// returns whether it did, and must be called.
  virtual std::function<bool()> begin_eviction() = 0;
  virtual std::string describe() const = 0;

  std::size_t bytes = 0;
  /// By `Residents::now`.
  std::atomic<std::uint64_t> last_use{0};

 protected:
  ~Resident() = default;
};

/// Evicting the least recently used misses every time on a sweep over more than fits. So a newcomer
/// displaces the latest arrival, and the rest stay put. Only one that returns displaces a resident
/// that has been idle since its own last visit, which is how the set follows the work.
class Residents {
 public:
  /// One attempt to make room.
  struct Search {
    /// When what needs the room was last used here. Zero if never.
    std::uint64_t last_visit = 0;
    bool displaced_idle = false;
    int pauses = 0;
    std::vector<const Resident*> tried = {};
    std::exception_ptr failure = nullptr;
  };

  /// Counts arrivals, so that using a resident only reads it.
  std::uint64_t now() const noexcept { return clock_.load(std::memory_order_relaxed); }

  void add(Resident& resident, const Search& search) noexcept;
  void remove(Resident& resident) noexcept;

  /// False if none can go. Blocks while one is saved. `alone` holds `evicting`; it is released
  /// while this waits for another thread, and then the result is true with nothing evicted.
  bool evict_one(Search& search, std::unique_lock<std::recursive_mutex>& alone);
  std::string describe_largest();

  /// Held by whoever is making room, so that nobody gives up while room is on its way.
  std::recursive_mutex evicting;

 private:
  using List = boost::intrusive::list<Resident>;

  Resident* find_idle(const Search& search);
  Resident* find_latest(const Search& search, bool& passing);

  std::mutex mutex_;
  List list_;  // The latest arrival is last.
  List::iterator hand_ = list_.end();
  std::atomic<std::uint64_t> clock_{0};
};

}  // namespace ferry::detail
