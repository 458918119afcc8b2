#include "ferry/tensor/detail/residency/room_wait.h"

#include <bit>
#include "ferry/framework/detail/interruption.h"

#include "ferry/tensor/detail/movement/routes.h"

namespace ferry::detail {
namespace {

// A guard that ends wakes no request that waits for room, which keeps the hot path short. So
// waiters poll, at least this often.
constexpr Clock::duration kLongestInterval = std::chrono::milliseconds(1);
constexpr std::chrono::microseconds kPause{100};
constexpr int kPausesBeforePrecedence = 16;
// How long to go on when there seems to be no hope. Another thread may have ended a guard and be
// about to free its tensor, or may be about to be refused itself.
constexpr std::chrono::milliseconds kSecondChance{10};
// Each new guard of another thread looks like new hope, even if its room is not enough. So the
// second chances are limited.
constexpr int kMostSecondChances = 20;
// For memory that keeps changing hands without ever being enough.
constexpr std::chrono::seconds kLongestWait{3};

FERRY_THREAD_LOCAL RoomWait* innermost = nullptr;

}  // namespace

RoomWait::RoomWait() noexcept : outer_(std::exchange(innermost, this)) {}

RoomWait::~RoomWait() {
  innermost = outer_;
  if (!seated_) return;
  WaitingRoom& room = WaitingRoom::instance();
  const WaitingRoom::Lock lock = room.lock();
  set_precedence(nullptr);
  seated_->seat.room_wait = seated_->outer;
  if (!seated_->short_on) return;
  // The queue has moved, so restart the deadlines of the requests behind this one.
  for (auto later = room.seats().iterator_to(seated_->seat); ++later != room.seats().end();) {
    Seated* const other = later->room_wait ? &*later->room_wait->seated_ : nullptr;
    if (other && other->short_on == seated_->short_on)
      other->deadline = Clock::now() + kLongestWait;
  }
}

RoomWait& RoomWait::current() noexcept {
  FERRY_CHECK_THAT(innermost != nullptr, "whatever allocates can wait for room");
  return *innermost;
}

void RoomWait::sit() {
  if (seated_) return;
  Seat& seat = turn_.seat();
  seated_.emplace(Seated{seat, std::exchange(seat.room_wait, this)});
}

bool RoomWait::may_have_to_give_way(const DeviceState& device) {
  return device.is_crowded() || host_state().is_crowded();
}

bool RoomWait::has_precedence(const DeviceState& device, Clock::time_point now) const noexcept {
  const DeviceState* const crowded = seated_->crowded.get();
  return crowded && (crowded == &device || crowded->is_host()) && seated_->precedence.holds(now);
}

void RoomWait::give_way(const DeviceState& device) {
  if (!may_have_to_give_way(device)) return;
  WaitingRoom& room = WaitingRoom::instance();
  WaitingRoom::Lock lock = room.lock();
  sit();
  Seat& seat = seated_->seat;
  while (!seat.may_pass) {
    const Clock::time_point now = Clock::now();
    seat.leader = room.leader_for(seat, [&](const Seat& other) {
      return other.room_wait && other.room_wait->has_precedence(device, now);
    });
    if (!seat.leader) break;
    if (seated_->precedence.holds(now)) seated_->precedence.suspend();
    room.sleep(seat, lock, seat.leader->room_wait->seated_->precedence.next_change());
  }
  if (seated_->precedence.resume(Clock::now())) WaitingRoom::wake_followers(seat);
  seated_->last_woken = Clock::now();
}

void RoomWait::note(Outlook outlook) {
  std::erase_if(outlooks_, [&](const Outlook& known) { return known.device == outlook.device; });
  outlooks_.push_back(std::move(outlook));
}

void RoomWait::wait(const Error& refusal) {
  const std::vector<Outlook> outlooks = std::exchange(outlooks_, {});
  const auto found = std::ranges::find_if(outlooks, &Outlook::is_hopeful);
  const Outlook* const outlook = found == outlooks.end() ? nullptr : &*found;
  if (!outlook && (outlooks.empty() || !seated_ || !seated_->short_on)) throw Error(refusal);
  Interruption::check_if_due();

  WaitingRoom::Lock lock = WaitingRoom::instance().lock();
  sit();
  Seated& self = *seated_;
  const Clock::time_point now = Clock::now();
  if (!self.short_on) {
    self.first_wait = now;
    self.first_retry = Claimant::next().request;
    self.deadline = now + kLongestWait;
  }
  if (outlook) self.short_on = outlook->device.get();
  if (const char* const reason = reason_to_give_up(outlook, now)) {
    const auto waited = (now - self.first_wait) / std::chrono::milliseconds(1);
    throw Error(refusal.code(), std::string(refusal.what()) + "; it waited " +
                                    std::to_string(waited) + " ms for other threads, " + reason);
  }
  update_precedence(outlook, now);
  if (outlook) let_holders_pass(*outlook);
  // Sleep at least as long as the attempt took. An attempt that looks at many copies holds their
  // locks, and other threads need a turn with them.
  const Clock::duration attempt = std::min<Clock::duration>(now - self.last_woken, kSecondChance);
  self.interval = std::min(2 * self.interval, kLongestInterval);
  self.seat.changed.wait(lock, now + std::max(self.interval, attempt));
  self.last_woken = Clock::now();
}

const char* RoomWait::reason_to_give_up(const Outlook* outlook, Clock::time_point now) {
  WaitingRoom& room = WaitingRoom::instance();
  const auto is_stuck = [&](const Claimant& holder) {
    const Seat* const seat = room.seat_of(holder.thread);
    if (!seat) return false;
    // If the holder is waiting for room too, the claims of its attempts come and go. Only a guard
    // from before its wait stays.
    const Seated* const other = seat->room_wait ? &*seat->room_wait->seated_ : nullptr;
    if (other && holder.request < other->first_retry && other->first_wait < outlook->taken)
      return true;
    std::set<ThreadId> seen;
    return room.waits_for_this_thread(holder.thread, WaitingRoom::Ties::kClaims, seen);
  };
  const auto will_stay = [&](const Outlook::Held& held) {
    return std::ranges::any_of(held.holders, is_stuck);
  };
  Seated& self = *seated_;
  if (outlook && (outlook->changing != 0 || !std::ranges::all_of(outlook->held, will_stay))) {
    self.hopeless_since.reset();
  } else if (!self.hopeless_since) {
    self.hopeless_since = now;
    self.second_chances += !outlook;
  }
  if (self.hopeless_since &&
      (now > *self.hopeless_since + kSecondChance || self.second_chances > kMostSecondChances)) {
    return outlook ? "which are themselves waiting while they hold the room"
                   : "and what is left is held for long or cannot be evicted";
  }
  return now > self.deadline ? "among which the room kept changing hands" : nullptr;
}

void RoomWait::update_precedence(const Outlook* outlook, Clock::time_point now) {
  Precedence& precedence = seated_->precedence;
  precedence.update(now, [&] {
    return !outlook || !outlook->fits_beside([&](const Outlook::Held& held) {
      return precedence.is_outlasted_by(held.noticed);
    });
  });
  // With no outlook, only a thread that frees a tensor can help, so do not hold other threads back.
  set_precedence(outlook && precedence.is_on() ? outlook->device.get() : nullptr);
}

void RoomWait::set_precedence(DeviceState* device) noexcept {
  if (seated_->crowded.get() == device) return;
  const auto old = std::exchange(seated_->crowded, device ? device->shared_from_this() : nullptr);
  if (device) device->count_precedences(1);
  if (!old) return;
  old->count_precedences(-1);
  WaitingRoom::wake_followers(seated_->seat);
}

// A thread that is queuing cannot end the guards that it already has. If this request needs their
// room, let those threads go ahead.
void RoomWait::let_holders_pass(const Outlook& outlook) {
  WaitingRoom& room = WaitingRoom::instance();
  std::vector<Seat*> holders;
  const bool fits = outlook.fits_beside([&](const Outlook::Held& held) {
    const std::size_t known = holders.size();
    for (const Claimant& holder : held.holders) {
      if (Seat* const seat = room.seat_of(holder.thread); seat && seat->leader)
        holders.push_back(seat);
    }
    return holders.size() != known;
  });
  if (fits && (outlook.changing != 0 || holders.size() < outlook.held.size())) return;
  for (Seat* const seat : holders) {
    seat->may_pass = true;
    seat->changed.notify_all();
  }
}

bool RoomWait::pause(DeviceState& device, const Threads& threads, bool has_other_hope, int pauses) {
  WaitingRoom& room = WaitingRoom::instance();
  WaitingRoom::Lock lock = room.lock();
  sit();
  Seated& self = *seated_;
  if (!has_other_hope && std::ranges::all_of(threads, [&](ThreadId thread) {
        return room.waits_for_this_thread(thread);
      }))
    return false;
  self.seat.pauses_for = threads;
  // New requests may be taking the room as it appears, so take precedence. But the pause may just
  // as well be for a slow stream, so do that at doubling intervals, and always for the shortest
  // time.
  if (pauses >= kPausesBeforePrecedence && std::has_single_bit(static_cast<unsigned>(pauses)) &&
      !self.short_on) {
    self.precedence = Precedence();
    self.precedence.update(Clock::now(), [] { return false; });
    set_precedence(&device);
  }
  self.seat.changed.wait(lock, Clock::now() + kPause);
  return true;
}

void RoomWait::end_pauses() noexcept {
  if (!seated_) return;
  const WaitingRoom::Lock lock = WaitingRoom::instance().lock();
  seated_->seat.pauses_for.clear();
  if (!seated_->short_on) set_precedence(nullptr);
}

void with_room(const DeviceState& device, FunctionRef<void()> attempt) {
  for (RoomWait room;;) {
    room.give_way(device);
    try {
      return attempt();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
      room.wait(error);
    }
  }
}

}  // namespace ferry::detail
