// The copies that hold one device's memory, and which of them to evict.
#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <vector>

#include "ferry/framework/detail/checks.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/tensor/detail/claims/claim_table.h"
#include "ferry/tensor/detail/residency/copy.h"

namespace ferry::detail {

struct Outlook;

/// On whose behalf memory is wanted.
struct Requester {
  /// The stream that will use it.
  Timeline& stream;
  /// Its request's writes have not begun, so they do not keep anything from being saved.
  std::uint64_t request = FootprintIndex::kNoGroup;
  /// Give it no more memory than it needs, because an earlier try has run out.
  bool is_frugal = false;
  /// It asks ahead of the work, so the upload overlaps that work whichever block it gets.
  bool is_prefetch = false;
  /// It has counted as a round of the device's clock.
  bool has_ticked = false;
  /// Whether a victim's bytes go to another copy on its device, as even the host's can.
  bool has_refuge = false;
};

/// One attempt to make room for a block.
struct Search {
  const Requester& requester;
  std::size_t size;
  /// The copy here that is likeliest to have some of the bytes, if any is. Only ever compared.
  const Copy* source = nullptr;
  /// When the bytes that need the room were last used on this device, if they ever were.
  std::optional<std::uint64_t> last_visit = std::nullopt;
  /// Where the block must lie, if that is fixed. The caller has taken it.
  std::shared_ptr<Anchor> anchor = nullptr;
  bool displaced_idle = false;
  /// `Pool::frees` when the pool was last asked.
  std::uint64_t frees = 0;
  std::vector<const Copy*> tried = {};
  std::exception_ptr failure = nullptr;
};

/// Evicting the least recently used copy would miss every time on a sweep over more than fits. So
/// a newcomer displaces one of the latest arrivals, and the rest stay where they are. Only data
/// that comes back displaces a copy that has not been used since that data's last visit, which is
/// how the residents follow a working set that changes.
class Residents final : public ITenants {
 public:
  static Residents& of(DeviceState& device) {
    return static_cast<Residents&>(device.tenants(
        [](DeviceState& owner) { return std::unique_ptr<ITenants>(new Residents(owner)); }));
  }

  /// The clock counts the requests that needed memory, so using a copy only reads it.
  std::uint64_t now() const noexcept { return clock_.load(std::memory_order_relaxed); }
  /// Two threads that tick at once may count as one, which does no harm.
  void tick() noexcept { clock_.store(now() + 1, std::memory_order_relaxed); }

  /// Whether `bytes` that arrive now should be treated as part of a stream of data through the
  /// device: they are many, and it has a budget or has had to evict.
  bool streams(std::size_t bytes) const noexcept;

  /// The size of the largest whole copy that has lately left. Another is likely to come, as a
  /// temporary does at each step of a loop.
  std::size_t passing_bytes() const noexcept { return passing_.load(std::memory_order_relaxed); }

  void add(Copy& copy, const Search& search) noexcept;
  void remove(Copy& copy) noexcept;

  struct Choice {
    /// Null if none can go. Otherwise it is reserved under `claim`, and must be given to `evict`.
    Copy* victim = nullptr;
    ClaimId claim = 0;
    bool is_idle = false;
    /// There is no victim now, but these threads' copying may soon leave one.
    Threads awaited = {};
    /// The same of something that waits for no thread, such as a copy that is being freed.
    bool may_change = false;
  };
  /// Call `end_eviction` once the victim's block has its new owner, or is back in the pool.
  Choice choose(const Search& search);
  void end_eviction() noexcept { --evicting_; }

  /// Whether a block of `size` can go straight to the search, which saves a free and an allocation.
  bool can_hand_over(std::size_t size, const Search& search) const noexcept;

  /// Blocks while too many write-backs are in flight.
  void throttle();
  void note_write_back(const Stamps& saves) noexcept;

  void fit_budget() override;
  Outlook outlook(const Search& search);
  /// For a message, such as "; the largest are bytes [0, 16) of tensor 'x'".
  std::string describe_largest();

 private:
  using List = boost::intrusive::list<Copy>;
  class Contest;

  explicit Residents(DeviceState& device) : device_(device) {}

  void find_idle(Contest& contest, std::uint64_t last_visit);
  void find_latest(Contest& contest);

  DeviceState& device_;
  std::atomic<std::uint64_t> clock_{0};
  /// The evictions in progress, and the `generation` of their threads.
  std::atomic<int> evicting_{0};
  std::uint32_t evicting_in_ = generation();
  std::atomic<bool> has_evicted_{false};
  /// What the residents' blocks have beyond their needs.
  std::atomic<std::size_t> slack_{0};
  std::atomic<std::size_t> passing_{0};

  Ranked<Mutex, LockRank::kResidents> mutex_;
  std::size_t tiny_bytes_ = 0;
  List list_;                          // The latest arrival is last.
  List::iterator hand_ = list_.end();  // Where `find_idle` goes on.
  std::deque<Stamp> write_backs_;
};

}  // namespace ferry::detail
