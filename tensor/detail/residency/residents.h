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
  /// The request that wants the memory. Its own writes have not begun, so they do not keep a victim
  /// from being saved.
  std::uint64_t request = FootprintIndex::kNoGroup;
  /// Allocate no more than is needed, because an earlier attempt ran out of room.
  bool is_frugal = false;
  /// The memory is wanted ahead of the work, so the upload overlaps earlier work whichever block it
  /// gets.
  bool is_prefetch = false;
  /// Whether this request has already advanced `Residents::now`.
  bool has_ticked = false;
  /// Whether the victim's bytes go to another copy on the same device. Then even a copy on the host
  /// can be evicted.
  bool has_refuge = false;
};

/// One attempt to make room for a block.
struct Search {
  const Requester& requester;
  std::size_t size;
  /// The copy on this device that is likeliest to have some of the wanted bytes, or null. It is
  /// only compared, never dereferenced.
  const Copy* source = nullptr;
  /// When the bytes that need the room were last used on this device, if they ever were.
  std::optional<std::uint64_t> last_visit = std::nullopt;
  /// Where the block must lie, if that is fixed. The caller has called `Anchor::try_take`.
  std::shared_ptr<Anchor> anchor = nullptr;
  bool displaced_idle = false;
  /// The value of `Pool::frees` when the pool was last asked for the block.
  std::uint64_t frees = 0;
  std::vector<const Copy*> tried = {};
  std::exception_ptr failure = nullptr;
};

/// Chooses victims. Evicting the least recently used copy would miss every time in a sweep over
/// more data than fits. So a new copy displaces one of the latest arrivals, and the rest stay.
///
/// To follow a working set that changes, there is one exception: data that returns to the device
/// displaces a copy that has been idle since that data was last there.
class Residents final : public ITenants {
 public:
  static Residents& of(DeviceState& device) {
    return static_cast<Residents&>(device.tenants(
        [](DeviceState& owner) { return std::unique_ptr<ITenants>(new Residents(owner)); }));
  }

  /// A clock that counts the requests that needed memory. An access to an existing copy only reads
  /// it.
  std::uint64_t now() const noexcept { return clock_.load(std::memory_order_relaxed); }
  /// Two threads that tick at once may count as one, which does no harm.
  void tick() noexcept { clock_.store(now() + 1, std::memory_order_relaxed); }

  /// Whether a new copy of `bytes` is probably just passing through the device: it is large, and
  /// the device has a budget or has had to evict.
  bool streams(std::size_t bytes) const noexcept;

  /// The size of the largest whole copy that has left lately. Another of that size is likely to
  /// come, as a temporary does at each step of a loop.
  std::size_t passing_bytes() const noexcept { return passing_.load(std::memory_order_relaxed); }

  void add(Copy& copy, const Search& search) noexcept;
  void remove(Copy& copy) noexcept;

  struct Choice {
    /// Null if no copy can be evicted. Otherwise it is reserved under `claim`, and must be passed
    /// to `evict`.
    Copy* victim = nullptr;
    ClaimId claim = 0;
    bool is_idle = false;
    /// Threads that are copying from possible victims. One of those copies may be free to evict
    /// soon.
    Threads awaited = {};
    /// Whether a victim may appear without waiting for a particular thread, as when a copy is being
    /// freed.
    bool may_change = false;
  };
  /// Chooses and reserves a victim. If there is one, call `end_eviction` once its block has a new
  /// owner or is back in the pool.
  Choice choose(const Search& search);
  void end_eviction() noexcept { --evicting_; }

  /// Whether a victim's block of `size` bytes can go straight to the search, which saves a free and
  /// an allocation.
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
  /// The number of evictions in progress, and the process's `generation` when they began. After a
  /// fork, the count starts again.
  std::atomic<int> evicting_{0};
  std::uint32_t evicting_in_ = generation();
  std::atomic<bool> has_evicted_{false};
  /// The total bytes by which the residents' blocks are larger than they need to be.
  std::atomic<std::size_t> slack_{0};
  std::atomic<std::size_t> passing_{0};

  Ranked<Mutex, LockRank::kResidents> mutex_;
  std::size_t tiny_bytes_ = 0;
  List list_;                          // The latest arrival is last.
  List::iterator hand_ = list_.end();  // Where the next `find_idle` resumes.
  std::deque<Stamp> write_backs_;
};

}  // namespace ferry::detail
