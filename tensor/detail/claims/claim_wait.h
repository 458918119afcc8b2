// Waiting for other threads' claims: in turn, and unless that would deadlock.
#pragma once

#include "ferry/tensor/detail/claims/precedence.h"
#include "ferry/tensor/detail/claims/waiting_room.h"

namespace ferry::detail {

/// A request that could not open its claims at once. It keeps its place until it is destroyed.
class ClaimWait {
 public:
  explicit ClaimWait(std::vector<Wish> wishes);
  ~ClaimWait();
  ClaimWait(const ClaimWait&) = delete;
  ClaimWait& operator=(const ClaimWait&) = delete;

  /// Blocks until, for a moment, no claim is in the way of any wish, and no earlier request that
  /// conflicts with one has precedence. Throws `kAccessConflict` if a claim will never end: it is
  /// this thread's own, an export, or that of a thread that is gone or is waiting for this one.
  void wait();

 private:
  /// Keeps `Seat::blocked` and the count of waiters in its ledger in step.
  void find_blocked_wish();
  void unblock() noexcept;
  void refuse_deadlock(const Wish& wish, bool is_new) const;
  void update_precedence(Clock::time_point now);
  void count_precedence(int change) noexcept;
  /// Null unless the seat has precedence for a wish that conflicts with one of these.
  const ClaimWait* rival_at(const Seat& seat, Clock::time_point now) const;

  const std::vector<Wish> wishes_;
  WaitingRoom& room_ = WaitingRoom::instance();
  Turn turn_;
  Seat* seat_ = nullptr;
  Precedence precedence_;
};

}  // namespace ferry::detail
