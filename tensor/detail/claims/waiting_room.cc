#include "ferry/tensor/detail/claims/waiting_room.h"

namespace ferry::detail {
namespace {

constinit thread_local Turn* current_turn = nullptr;

}  // namespace

Seat* WaitingRoom::seat_of(ThreadId thread) noexcept {
  const auto found = std::ranges::find(seats_, thread, &Seat::thread);
  return found == seats_.end() ? nullptr : &*found;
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
  return ties == Ties::kAll && ((seat->leader && leads_here(seat->leader->thread)) ||
                                std::ranges::any_of(seat->pauses_for, leads_here));
}

bool WaitingRoom::waits_for_this_thread(ThreadId thread) {
  std::set<ThreadId> seen;
  return waits_for_this_thread(thread, Ties::kAll, seen);
}

// Following the last, and not the first, makes a line in which each wakes only the next.
const Seat* WaitingRoom::leader_for(Seat& seat, FunctionRef<bool(const Seat&)> has_precedence) {
  for (auto earlier = seats_.iterator_to(seat); earlier != seats_.begin();) {
    --earlier;
    if (has_precedence(*earlier) && !waits_for_this_thread(earlier->thread)) return &*earlier;
  }
  return nullptr;
}

void WaitingRoom::wake_followers(const Seat& leader) noexcept {
  for (Seat& seat : seats_) {
    if (seat.leader != &leader) continue;
    seat.leader = nullptr;
    seat.changed.notify_all();
  }
}

Turn::Turn() noexcept : outermost_(current_turn ? current_turn : this) {
  current_turn = outermost_;
}

Turn::~Turn() {
  if (outermost_ != this) return;
  current_turn = nullptr;
  if (!seat_) return;
  WaitingRoom& room = WaitingRoom::instance();
  const WaitingRoom::Lock lock = room.lock();
  room.wake_followers(*seat_);
  room.seats().erase(room.seats().iterator_to(*seat_));
}

Seat& Turn::seat() {
  std::optional<Seat>& seat = outermost_->seat_;
  if (!seat) WaitingRoom::instance().seats().push_back(seat.emplace());
  return *seat;
}

std::vector<Claim> obstacles(const Wish& wish, bool one_will_do) {
  std::vector<Claim> found;
  Storage::Locked(*wish.storage)->claims.find_conflicts(wish.claim, [&](const Claim& claim) {
    const auto is_its_threads = [&](const Claim& known) {
      return known.by.thread == claim.by.thread;
    };
    // Every detached guard has a thread of its own, so only the latest few are compared.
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
    for (Seat& seat : room.seats()) {
      if (seat.blocked && seat.blocked->storage == storage && !seat.leader)
        seat.changed.notify_all();
    }
  } catch (const std::bad_alloc&) {  // Ignored: without a waiting room, nobody is waiting.
  }
}

}  // namespace ferry::detail
