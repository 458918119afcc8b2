#include "ferry/tensor/detail/claims/claim_wait.h"

#include "ferry/framework/detail/interruption.h"

namespace ferry::detail {
namespace {

// A request gets precedence only after this long. Until then a running thread may overtake it, so
// that a series of short guards does not need a context switch for each.
constexpr std::chrono::milliseconds kWaitBeforePrecedence{1};

[[noreturn]] void refuse(const Wish& wish, const std::string& why) {
  if (wish.doing) {
    explaining(*wish.doing, *wish.storage, wish.claim.bytes,
               [&] { throw Error(ErrorCode::kAccessConflict, why); });
  }
  throw Error(ErrorCode::kAccessConflict, why);
}

[[noreturn]] void refuse_guard(const Wish& wish, const char* whose, const Claim& obstacle) {
  refuse(wish, std::string(whose) + " has an open guard that " +
                   (obstacle.writes() ? "writes " : "reads ") +
                   wish.storage->describe(obstacle.bytes));
}

}  // namespace

ClaimWait::ClaimWait(std::vector<Wish> wishes)
    : wishes_(std::move(wishes)), precedence_(kWaitBeforePrecedence) {
  const WaitingRoom::Lock lock = room_.lock();
  seat_ = &turn_.seat();
  seat_->claim_waits.push_back(this);
}

ClaimWait::~ClaimWait() {
  const WaitingRoom::Lock lock = room_.lock();
  unblock();
  seat_->leader = nullptr;
  if (precedence_.is_on()) count_precedence(-1);
  seat_->claim_waits.pop_back();
}

void ClaimWait::wait() {
  WaitingRoom::Lock lock = room_.lock();
  const bool queues = wishes_.front().claim.queues();
  for (const Wish* checked = nullptr;; checked = seat_->blocked) {
    find_blocked_wish();
    if (seat_->blocked) refuse_deadlock(*seat_->blocked, seat_->blocked != checked);
    const Clock::time_point now = Clock::now();
    Clock::time_point deadline = Clock::time_point::max();
    if (queues) {
      seat_->leader = room_.leader_for(
          *seat_, [&](const Seat& seat) { return rival_at(seat, now) != nullptr; });
      update_precedence(now);
      if (precedence_.next_change() > now) deadline = precedence_.next_change();
    }
    if (seat_->leader) {
      deadline = std::min(deadline, rival_at(*seat_->leader, now)->precedence_.next_change());
    } else if (!seat_->blocked) {
      return;
    }
    const bool may_be_interrupted = Interruption::is_possible();
    if (may_be_interrupted) deadline = std::min(deadline, now + Interruption::kInterval);
    room_.sleep(*seat_, lock, deadline);
    if (may_be_interrupted) {
      // The interruption's check may run user code that waits too, and would use this same seat.
      unblock();
      lock.unlock();
      Interruption::check_if_due();
      lock.lock();
    }
  }
}

void ClaimWait::find_blocked_wish() {
  // Start with the wish that was blocked last time, since it probably still is.
  const std::size_t first = seat_->blocked ? seat_->blocked - wishes_.data() : 0;
  unblock();
  for (std::size_t i = 0; i < wishes_.size(); ++i) {
    const Wish& wish = wishes_[(first + i) % wishes_.size()];
    const Storage::Locked ledger(*wish.storage);
    if (!ledger->claims.has_conflict(wish.claim)) continue;
    ++ledger->waiters;
    seat_->blocked = &wish;
    return;
  }
}

void ClaimWait::unblock() noexcept {
  if (const Wish* const wish = std::exchange(seat_->blocked, nullptr))
    --Storage::Locked(*wish->storage)->waiters;
}

// A cycle is found by the thread whose wait closes it, so the full search runs only if the wish
// `is_new`. Later calls only have to notice an obstacle that has become an export.
void ClaimWait::refuse_deadlock(const Wish& wish, bool is_new) const {
  std::set<ThreadId> seen;
  for (const Claim& obstacle : obstacles(wish, !is_new)) {
    const ThreadId thread = obstacle.by.thread;
    if (thread == Claimant::kExported)
      refuse(wish, "an export of " + wish.storage->describe(obstacle.bytes) + " is still alive");
    if (obstacle.is_this_threads()) refuse_guard(wish, "this thread", obstacle);
    if (was_lost_in_fork(thread))
      refuse_guard(wish, "a thread that this process lost when it was forked", obstacle);
    if (is_new && room_.waits_for_this_thread(thread, WaitingRoom::Ties::kClaims, seen))
      refuse_guard(wish, "a thread that is waiting for this one", obstacle);
  }
  // One of these threads may be queuing behind a request that now, through this thread, waits for
  // it. Wake them, so that they notice and go ahead.
  for (const ThreadId thread : seen) {
    if (Seat* const seat = room_.seat_of(thread); seat->leader) seat->changed.notify_all();
  }
}

void ClaimWait::update_precedence(Clock::time_point now) {
  const bool was_on = precedence_.is_on();
  if (was_on && seat_->leader) return precedence_.suspend();
  // Its followers need to know when it will run out.
  if (precedence_.resume(now)) WaitingRoom::wake_followers(*seat_);
  precedence_.update(now, [&] {
    const Wish* const wish = seat_->blocked;
    return wish && Storage::Locked(*wish->storage)
                       ->claims.find_conflicts(wish->claim, [&](const Claim& open) {
                         return precedence_.is_outlasted_by(open.noticed(now));
                       });
  });
  if (precedence_.is_on() != was_on) count_precedence(was_on ? -1 : 1);
  if (seat_->leader) precedence_.suspend();
}

void ClaimWait::count_precedence(int change) noexcept {
  for (const Wish& wish : wishes_) Storage::Locked(*wish.storage)->precedences += change;
  if (change < 0) WaitingRoom::wake_followers(*seat_);
}

const ClaimWait* ClaimWait::rival_at(const Seat& seat, Clock::time_point now) const {
  for (const ClaimWait* other : seat.claim_waits) {
    if (!other->precedence_.holds(now)) continue;
    for (const Wish& theirs : other->wishes_) {
      for (const Wish& ours : wishes_) {
        if (ours.storage == theirs.storage && theirs.claim.is_excluded_by(ours.claim) &&
            ours.claim.bytes.overlaps(theirs.claim.bytes))
          return other;
      }
    }
  }
  return nullptr;
}

}  // namespace ferry::detail
