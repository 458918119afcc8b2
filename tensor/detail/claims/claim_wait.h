// Waiting for other threads' claims: in turn, and unless that would deadlock.
#pragma once

#include "ferry/tensor/detail/claims/precedence.h"
#include "ferry/tensor/detail/claims/waiting_room.h"

namespace ferry::detail {

/// A request that could not open its claims at once. It keeps its place in the queue until this
/// object is destroyed.
class ClaimWait {
 public:
  explicit ClaimWait(std::vector<Wish> wishes);
  ~ClaimWait();
  ClaimWait(const ClaimWait&) = delete;
  ClaimWait& operator=(const ClaimWait&) = delete;

  /// Blocks until no claim is in the way of any wish, and no earlier conflicting request has
  /// precedence. That may change again at once, so the caller tries to claim, and waits again if it
  /// fails. Throws `kAccessConflict` if a claim in the way will never end: it is this thread's own,
  /// an export, or belongs to a thread that was lost in a fork or is waiting for this thread.
  void wait();

 private:
  /// Sets `Seat::blocked` to a wish that has a conflict, or to null, and keeps `Ledger::waiters` of
  /// that wish's storage in step.
  void find_blocked_wish();
  void unblock() noexcept;
  void refuse_deadlock(const Wish& wish, bool is_new) const;
  void update_precedence(Clock::time_point now);
  void count_precedence(int change) noexcept;
  /// The wait at `seat` that has precedence and conflicts with one of this request's wishes, or
  /// null.
  const ClaimWait* rival_at(const Seat& seat, Clock::time_point now) const;

  const std::vector<Wish> wishes_;
  WaitingRoom& room_ = WaitingRoom::instance();
  Turn turn_;
  Seat* seat_ = nullptr;
  Precedence precedence_;
};

}  // namespace ferry::detail
