// The threads that are waiting for each other, in the order in which they began.
#pragma once

#include <boost/intrusive/list.hpp>
#include <optional>
#include <set>
#include <unordered_map>

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

class ClaimWait;
class RoomWait;

/// A claim that is not yet open.
struct Wish {
  Storage* storage;
  Claim claim;
  /// For the message, unless the caller is explaining already.
  std::optional<Doing> doing = std::nullopt;
};

/// A waiting thread.
struct Seat : boost::intrusive::list_base_hook<> {
  /// One that is asleep is in its leader's `followers`, or else in the room's list of the blocked.
  using Hook = boost::intrusive::list_member_hook<
      boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
  Hook asleep;
  using Sleepers =
      boost::intrusive::list<Seat, boost::intrusive::member_hook<Seat, Hook, &Seat::asleep>,
                             boost::intrusive::constant_time_size<false>>;
  Sleepers followers;

  const ThreadId thread = this_thread_id();
  Condition changed;
  /// What other threads' claims keep it from.
  const Wish* blocked = nullptr;
  /// The threads whose copying it expects to leave room.
  Threads pauses_for;
  /// The earlier seat that it is giving way to.
  Seat* leader = nullptr;
  /// What it is in the middle of, the innermost last.
  boost::container::small_vector<const ClaimWait*, 2> claim_waits;
  RoomWait* room_wait = nullptr;
  /// Someone who waits for room needs this thread's guards to end, so it gives way no more.
  bool may_pass = false;
};

/// Only threads that must wait come here, so one lock for the process costs the others nothing. It
/// guards the seats and all that they point to.
class WaitingRoom {
 public:
  using Lock = std::unique_lock<Ranked<Mutex, LockRank::kWaitingRoom>>;
  enum class Ties {
    kClaims,  // These last until the claim ends, so a cycle of them is a deadlock.
    kAll,     // Also pauses, which end by themselves.
  };

  static WaitingRoom& instance() { return of_this_process<WaitingRoom>(); }

  [[nodiscard]] Lock lock() noexcept { return Lock(mutex_); }
  /// The earliest first.
  boost::intrusive::list<Seat>& seats() noexcept { return seats_; }
  /// Null if the thread has none.
  Seat* seat_of(ThreadId thread) noexcept;

  /// Whether `thread` is waiting, also by way of others, for the calling thread. `seen` gets the
  /// threads that it passes through, and those in it are not looked at again.
  bool waits_for_this_thread(ThreadId thread, Ties ties, std::set<ThreadId>& seen);
  bool waits_for_this_thread(ThreadId thread);

  /// The last seat before `seat` that `has_precedence` and is not waiting for this thread, or null.
  Seat* leader_for(Seat& seat, FunctionRef<bool(const Seat&)> has_precedence);
  /// Until the seat's leader changes or, if it has none, a claim ends where it is blocked. It has
  /// no leader afterwards.
  void sleep(Seat& seat, Lock& lock, Clock::time_point deadline) noexcept;
  static void wake_followers(Seat& leader) noexcept;
  void wake_blocked(const Storage* storage) noexcept;

  void add(Seat& seat);
  void remove(Seat& seat) noexcept;

 private:
  Ranked<Mutex, LockRank::kWaitingRoom> mutex_;
  boost::intrusive::list<Seat> seats_;
  std::unordered_map<ThreadId, Seat*> by_thread_;
  Seat::Sleepers blocked_;
};

/// Keeps a thread's place in the order for all of one call, whatever it waits for in it. One that
/// is made inside another shares that one's place. It costs next to nothing until `seat` is called.
class Turn {
 public:
  Turn() noexcept;
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// Under the waiting room's lock.
  Seat& seat();

 private:
  Turn* outermost_;
  std::optional<Seat> seat_;
  bool is_seated_ = false;
};

/// A claim, and seldom more than one, of each thread that is in the way.
std::vector<Claim> obstacles(const Wish& wish, bool one_will_do = false);

/// Call after a claim ends on a storage with waiters, without its lock. It may be gone by then.
void wake_waiters(const Storage* storage) noexcept;

}  // namespace ferry::detail
