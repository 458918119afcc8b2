#include "ferry/tensor/detail/residency/residents.h"

#include <algorithm>

#include "ferry/tensor/detail/movement/routes.h"
#include "ferry/tensor/detail/residency/outlook.h"
#include "ferry/tensor/detail/residency/room.h"
#include "ferry/tensor/detail/residency/standing.h"

namespace ferry::detail {
namespace {

// How many copies to compare, so that evicting costs the same however many there are.
constexpr std::size_t kReach = 32;
constexpr std::size_t kMostWriteBacksInFlight = 64;

// How many ticks of the clock a copy's work counts as recent. An upload overlaps earlier work only
// if it gets a block that this work is not using, so two blocks must take turns. With a write-back
// there are three stages, and a fourth block keeps the bus busy between them.
constexpr std::uint64_t kRoundsUntilClean = 2;
constexpr std::uint64_t kRoundsUntilSaved = 4;

}  // namespace

/// The reasons not to evict a copy, the weightiest first.
struct Objections {
  bool is_awaited = false;  // It was prefetched, and is about to be used.
  // The new copy could take some bytes from it, without a trip to the host.
  bool is_source = false;
  bool is_busy = false;       // The newcomer would wait for another stream.
  bool is_in_flight = false;  // The newcomer's upload would wait for the work just before it.
  bool is_dirty = false;      // It has to be saved.
  bool blocks = false;   // Its block has to be freed, and the caller must wait for its work first.
  bool is_tiny = false;  // It takes little room, but as long as a large one to bring back.
  bool is_unusable = false;  // Its block has to be freed, and another allocated.
  bool is_too_large = false;

  auto operator<=>(const Objections&) const = default;
};

namespace {

bool is_tiny(const Copy& copy) noexcept { return copy.block_size < kLeastWorthAStream; }

std::size_t slack_of(const Copy& copy) noexcept {
  return copy.block_size - Pool::rounded(copy.extent.size());
}

}  // namespace

/// Keeps the best of the copies that it is shown.
class Residents::Contest {
 public:
  Contest(const Residents& residents, const Search& search)
      : residents_(residents), search_(search) {}

  /// Returns whether the copy could go, though it may not be the best.
  bool enter(Copy& copy) {
    if (std::ranges::find(search_.tried, &copy) != search_.tried.end()) return false;
    const Standing standing = standing_of(copy, search_.requester);
    if (standing.availability == Availability::kPassing) await(standing.passes_with);
    if (standing.availability != Availability::kFree) return false;

    Objections objections;
    objections.is_awaited = standing.is_awaited && !is_for_idle_;
    objections.is_source = &copy == search_.source;
    objections.is_dirty = standing.is_dirty;
    objections.is_tiny =
        is_tiny(copy) && residents_.tiny_bytes_ <= residents_.device_.pool().limit() / 64;
    objections.is_unusable = !residents_.can_hand_over(copy.block_size, search_);
    objections.is_too_large = !objections.is_unusable && copy.block_size > search_.size;
    // Querying the backend is slow, so do it only for a copy that could win.
    if (!best_ || objections < objections_) {
      objections.is_busy = is_pending(standing.other_streams_work);
      objections.is_in_flight =
          !objections.is_busy && is_recent(copy, standing) && is_pending(standing.own_work);
      objections.blocks = objections.is_unusable && is_pending(standing.own_work);
      if (is_better(copy, objections)) {
        best_ = &copy;
        objections_ = objections;
      }
    }
    return !objections.is_awaited;
  }

  /// Starts a round. With `for_idle`, having been prefetched is no objection, because the copy has
  /// long gone unused.
  void start(bool for_idle) noexcept {
    best_ = nullptr;
    is_for_idle_ = for_idle;
  }

  Copy* best() const noexcept { return best_; }
  const Objections& objections() const noexcept { return objections_; }
  bool is_decided() const noexcept { return best_ && objections_ == Objections(); }
  bool may_change() const noexcept { return may_change_; }
  const Threads& awaited() const noexcept { return awaited_; }
  const Stamps& pending() const noexcept { return pending_; }

 private:
  void await(ThreadId thread) {
    may_change_ |= thread == 0;
    if (thread != 0 && std::ranges::find(awaited_, thread) == awaited_.end())
      awaited_.push_back(thread);
  }

  bool is_pending(const Stamps& work) {
    return std::ranges::any_of(work, [&](const Stamp& stamp) {
      // Later work on a stream with unfinished work is unfinished too, so it needs no query.
      const auto known = std::ranges::find(pending_, stamp.timeline, &Stamp::timeline);
      if (known != pending_.end() && known->seq <= stamp.seq) return true;
      if (stamp.poll() != Progress::kPending) return false;
      known == pending_.end() ? pending_.push_back(stamp) : void(known->seq = stamp.seq);
      return true;
    });
  }

  bool is_recent(const Copy& copy, const Standing& standing) const noexcept {
    if (search_.size < kLeastWorthAStream) return false;
    const std::uint64_t age = residents_.now() - copy.last_use.load(std::memory_order_relaxed);
    if (standing.is_dirty) return age < kRoundsUntilSaved;
    // Sparing a recent copy gives a sweep a second block, which displaces as much data that could
    // have stayed. So spare only small copies.
    return age < kRoundsUntilClean && !search_.requester.is_prefetch &&
           copy.block_size <= residents_.device_.pool().limit() / 8;
  }

  /// Of two equal copies that both have unfinished work, the older is ready sooner. In any other
  /// tie, the first that was entered wins.
  bool is_better(const Copy& copy, const Objections& objections) const noexcept {
    if (!best_ || objections != objections_) return !best_ || objections < objections_;
    return (objections.is_busy || objections.is_in_flight) && !objections.is_awaited &&
           copy.last_use <= best_->last_use;
  }

  const Residents& residents_;
  const Search& search_;
  Copy* best_ = nullptr;
  Objections objections_;
  bool is_for_idle_ = false;
  bool may_change_ = false;
  Threads awaited_;
  Stamps pending_;  // The earliest work on each stream that is known to be unfinished.
};

bool Residents::streams(std::size_t bytes) const noexcept {
  return bytes >= kLeastWorthAStream && !device_.is_host() &&
         (device_.pool().has_budget() || has_evicted_.load(std::memory_order_relaxed));
}

void Residents::add(Copy& copy, const Search& search) noexcept {
  const std::lock_guard lock(mutex_);
  slack_.store(slack_.load(std::memory_order_relaxed) + slack_of(copy), std::memory_order_relaxed);
  tiny_bytes_ += is_tiny(copy) ? copy.block_size : 0;
  passing_.store(passing_bytes() - passing_bytes() / 64, std::memory_order_relaxed);
  list_.insert(search.displaced_idle ? list_.begin() : list_.end(), copy);
}

void Residents::remove(Copy& copy) noexcept {
  const std::lock_guard lock(mutex_);
  if (!copy.is_linked()) return;
  slack_.store(slack_.load(std::memory_order_relaxed) - slack_of(copy), std::memory_order_relaxed);
  tiny_bytes_ -= is_tiny(copy) ? copy.block_size : 0;
  if (!copy.is_window)
    passing_.store(std::max(passing_bytes(), copy.block_size), std::memory_order_relaxed);
  if (hand_ == list_.iterator_to(copy)) ++hand_;
  list_.erase(list_.iterator_to(copy));
}

bool Residents::can_hand_over(std::size_t size, const Search& search) const noexcept {
  const Pool& pool = device_.pool();
  if (size < search.size || search.anchor || pool.is_over_budget()) return false;
  // Limit the waste, because other requests cannot have those bytes while a guard holds the block.
  const std::size_t slack = size - search.size;
  return slack == 0 || (!search.requester.is_frugal && slack <= search.size &&
                        slack_ + slack <= pool.limit() / 16);
}

void Residents::find_idle(Contest& contest, std::uint64_t last_visit) {
  for (std::size_t left = std::min(kReach, list_.size()); left > 0 && !contest.is_decided();
       --left) {
    if (hand_ == list_.end()) hand_ = list_.begin();
    Copy& copy = *hand_++;
    if (copy.last_use < last_visit) contest.enter(copy);
  }
  // Resume at this copy next time, because its neighbours are likely to be idle too.
  if (contest.best()) hand_ = list_.iterator_to(*contest.best());
}

void Residents::find_latest(Contest& contest) {
  std::size_t compared = 0;
  std::size_t passed_over = 0;
  auto after = list_.end();
  for (std::size_t left = list_.size(); left > 0 && compared < kReach; --left) {
    if (contest.is_decided() || (contest.best() && passed_over > 2 * kReach)) return;
    const auto at = std::prev(after);
    const bool could_go = contest.enter(*at);
    compared += could_go;
    if (could_go || ++passed_over <= kReach) {
      after = at;
    } else {
      // Move the copy out of the way, or every search would walk past all the copies that open
      // guards hold.
      list_.splice(list_.begin(), list_, at);
    }
  }
}

Residents::Choice Residents::choose(const Search& search) {
  Contest contest(*this, search);
  Choice choice;
  {
    const std::lock_guard lock(mutex_);
    if (search.last_visit) {
      contest.start(true);
      find_idle(contest, *search.last_visit);
      choice.is_idle =
          contest.best() && !contest.objections().is_busy && !contest.objections().is_source;
    }
    if (!choice.is_idle) {
      contest.start(false);
      find_latest(contest);
    }
    if (std::exchange(evicting_in_, generation()) != generation()) evicting_ = 0;
    choice.awaited = contest.awaited();
    // An eviction that is counted but has no claim left is just passing its block on, so look again
    // soon.
    choice.may_change =
        contest.best() || contest.may_change() || (evicting_ > 0 && choice.awaited.empty());
    if (Copy* const best = contest.best()) {
      if (const auto claim = reserve(*Storage::Locked(best->storage), *best, search.requester)) {
        choice.victim = best;
        choice.claim = *claim;
        ++evicting_;
        has_evicted_ = true;
      }
    }
  }
  // Record an event after the unfinished work. Without one, it would look unfinished for ever.
  for (const Stamp& stamp : contest.pending()) {
    if (stamp.timeline.get() != &search.requester.stream) stamp.try_mark();
  }
  return choice;
}

void Residents::throttle() {
  std::unique_lock lock(mutex_);
  if (write_backs_.size() >= kMostWriteBacksInFlight)
    std::erase_if(write_backs_, std::mem_fn(&Stamp::done));
  if (write_backs_.size() < kMostWriteBacksInFlight) return;
  const Stamp oldest = std::move(write_backs_.front());
  write_backs_.pop_front();
  lock.unlock();
  oldest.host_wait(Need::kOrder);
}

void Residents::note_write_back(const Stamps& saves) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    write_backs_.push_back(saves.back());
  } catch (const std::bad_alloc&) {
    // Ignored: at worst, one more write-back than the limit is in flight.
  }
}

void Residents::fit_budget() { evict_to_budget(device_); }

Outlook Residents::outlook(const Search& search) {
  Outlook outlook{device_.shared_from_this(), Clock::now(), device_.pool().limit(), search.size};
  const std::lock_guard lock(mutex_);
  std::size_t listed = 0;
  for (Copy& copy : list_) {
    outlook.add(copy, search);
    listed += copy.block_size;
  }
  // Allocated bytes that are not in the list belong to other threads that are allocating or
  // evicting. A block that has been freed since the search also gives hope.
  const Pool& pool = device_.pool();
  outlook.changing += std::max(pool.allocated(), listed) - listed;
  if (pool.frees() != search.frees) outlook.changing += search.size;
  return outlook;
}

std::string Residents::describe_largest() {
  const std::lock_guard lock(mutex_);
  std::vector<const Copy*> all;
  for (const Copy& copy : list_) all.push_back(&copy);
  const auto shown = all.begin() + std::min<std::ptrdiff_t>(3, std::ssize(all));
  std::ranges::partial_sort(all, shown, std::greater(), &Copy::block_size);
  std::string text;
  for (auto it = all.begin(); it != shown; ++it)
    text += (text.empty() ? "; the largest are " : ", ") + (*it)->storage.describe((*it)->extent);
  return text;
}

}  // namespace ferry::detail
