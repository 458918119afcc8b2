#include "ferry/tensor/detail/claims/waiting_room.h"

namespace ferry::detail {
namespace {

FERRY_THREAD_LOCAL Turn* current_turn = nullptr;

}  // namespace

Seat* WaitingRoom::seat_of(ThreadId thread) noexcept {
  const auto found = by_thread_.find(thread);
  return found == by_thread_.end() ? nullptr : found->second;
}

void WaitingRoom::add(Seat& seat) {
  by_thread_.emplace(seat.thread, &seat);
  seats_.push_back(seat);
}

void WaitingRoom::remove(Seat& seat) noexcept {
  wake_followers(seat);
  by_thread_.erase(seat.thread);
  seats_.erase(seats_.iterator_to(seat));
}

bool WaitingRoom::waits_for_this_thread(ThreadId thread, Ties ties, std::set<ThreadId>& seen) {
  const Seat* const seat = seat_of(thread);
  if (!seat || !seen.insert(thread).second) return false;
  const auto leads_here = [&](ThreadId next) {
    return next == this_thread_id() || waits_for_this_thread(next, ties, seen);
  };
  if (seat->blocked && std::ranges::any_of(obstacles(*seat->blocked), [&](const Claim& claim) {
        return leads_here(claim.by.thread);
      }))
    return true;
  return ties == Ties::kAll && std::ranges::any_of(seat->pauses_for, leads_here);
}

bool WaitingRoom::waits_for_this_thread(ThreadId thread) {
  std::set<ThreadId> seen;
  return waits_for_this_thread(thread, Ties::kAll, seen);
}

// Queuing behind the nearest seat, rather than the first, forms a chain in which each thread wakes
// only the next.
Seat* WaitingRoom::leader_for(Seat& seat, FunctionRef<bool(const Seat&)> has_precedence) {
  for (auto earlier = seats_.iterator_to(seat); earlier != seats_.begin();) {
    --earlier;
    if (has_precedence(*earlier) && !waits_for_this_thread(earlier->thread)) return &*earlier;
  }
  return nullptr;
}

void WaitingRoom::sleep(Seat& seat, Lock& lock, Clock::time_point deadline) noexcept {
  (seat.leader ? seat.leader->followers : blocked_).push_back(seat);
  seat.changed.wait(lock, deadline);
  seat.asleep.unlink();
  seat.leader = nullptr;
}

void WaitingRoom::wake_followers(Seat& leader) noexcept {
  leader.followers.clear_and_dispose([](Seat* seat) {
    seat->leader = nullptr;
    seat->changed.notify_all();
  });
}

void WaitingRoom::wake_blocked(const Storage* storage) noexcept {
  blocked_.remove_and_dispose_if([&](const Seat& seat) { return seat.blocked->storage == storage; },
                                 [](Seat* seat) { seat->changed.notify_all(); });
}

Turn::Turn() noexcept : outermost_(current_turn ? current_turn : this) {
  current_turn = outermost_;
}

Turn::~Turn() {
  if (outermost_ != this) return;
  current_turn = nullptr;
  if (!is_seated_) return;
  WaitingRoom& room = WaitingRoom::instance();
  const WaitingRoom::Lock lock = room.lock();
  room.remove(*seat_);
}

Seat& Turn::seat() {
  std::optional<Seat>& seat = outermost_->seat_;
  if (!outermost_->is_seated_) WaitingRoom::instance().add(seat.emplace());
  outermost_->is_seated_ = true;
  return *seat;
}

std::vector<Claim> obstacles(const Wish& wish, bool one_will_do) {
  std::vector<Claim> found;
  Storage::Locked(*wish.storage)->claims.find_conflicts(wish.claim, [&](const Claim& claim) {
    const auto is_its_threads = [&](const Claim& known) {
      return known.by.thread == claim.by.thread;
    };
    // Every detached guard counts as a thread of its own, so the list can be long. Look for
    // duplicates only among the latest few entries.
    const auto latest = found.end() - std::min<std::ptrdiff_t>(std::ssize(found), 32);
    if (std::none_of(latest, found.end(), is_its_threads)) found.push_back(claim);
    return one_will_do;
  });
  return found;
}

void wake_waiters(const Storage* storage) noexcept {
  try {
    WaitingRoom& room = WaitingRoom::instance();
    const WaitingRoom::Lock lock = room.lock();
    room.wake_blocked(storage);
  } catch (const std::bad_alloc&) {  // Ignored: without a waiting room, nobody is waiting.
  }
}

}  // namespace ferry::detail
