// The queue of threads that are waiting for a claim or for room, in the order in which they began.
#pragma once

#include <boost/intrusive/list.hpp>
#include <optional>
#include <set>
#include <unordered_map>

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

class ClaimWait;
class RoomWait;

/// A claim that a request wants to open.
struct Wish {
  Storage* storage;
  Claim claim;
  /// What to say in an error. Empty if the caller is already inside `explaining`.
  std::optional<Doing> doing = std::nullopt;
};

/// A waiting thread.
struct Seat : boost::intrusive::list_base_hook<> {
  /// A sleeping seat is linked into its leader's `followers` or, with no leader, into
  /// `WaitingRoom::blocked_`.
  using Hook = boost::intrusive::list_member_hook<
      boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
  Hook asleep;
  using Sleepers =
      boost::intrusive::list<Seat, boost::intrusive::member_hook<Seat, Hook, &Seat::asleep>,
                             boost::intrusive::constant_time_size<false>>;
  Sleepers followers;

  const ThreadId thread = this_thread_id();
  Condition changed;
  /// The wish that other threads' claims are keeping it from, or null.
  const Wish* blocked = nullptr;
  /// The threads that are copying from memory which this thread wants to evict. See
  /// `RoomWait::pause`.
  Threads pauses_for;
  /// The earlier seat that has precedence over this one, or null.
  Seat* leader = nullptr;
  /// The waits that the thread is in, the innermost last.
  boost::container::small_vector<const ClaimWait*, 2> claim_waits;
  RoomWait* room_wait = nullptr;
  /// Set when a request that waits for room needs this thread's guards to end. This thread then
  /// stops queuing, so that it can get on and end them.
  bool may_pass = false;
};

/// One for the process. Only threads that must wait come here, so its single lock costs the others
/// nothing. The lock guards the seats and everything that they point to.
class WaitingRoom {
 public:
  using Lock = std::unique_lock<Ranked<Mutex, LockRank::kWaitingRoom>>;
  enum class Ties {
    kClaims,  // Follow waits for claims only. A cycle of those is a deadlock.
    kAll,     // Also follow `Seat::pauses_for`. Those waits end by themselves.
  };

  static WaitingRoom& instance() { return of_this_process<WaitingRoom>(); }

  [[nodiscard]] Lock lock() noexcept { return Lock(mutex_); }
  /// The earliest first.
  boost::intrusive::list<Seat>& seats() noexcept { return seats_; }
  /// Null if the thread is not waiting.
  Seat* seat_of(ThreadId thread) noexcept;

  /// Whether `thread` is waiting for the calling thread, directly or through others. It adds the
  /// threads that it visits to `seen`, and skips those that are already there.
  bool waits_for_this_thread(ThreadId thread, Ties ties, std::set<ThreadId>& seen);
  bool waits_for_this_thread(ThreadId thread);

  /// The seat for `seat` to queue behind: the nearest earlier one that `has_precedence` and is not
  /// waiting for this thread. Null if there is none.
  Seat* leader_for(Seat& seat, FunctionRef<bool(const Seat&)> has_precedence);
  /// Sleeps until the deadline, or until the seat's leader wakes it. A seat with no leader is woken
  /// when a claim ends on the storage where it is blocked. Afterwards the seat has no leader.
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

/// Keeps a thread's place in the queue for the whole of one call, however often it waits in that
/// call. A `Turn` that is made while another exists on the thread shares its place. It costs next
/// to nothing until `seat` is called.
class Turn {
 public:
  Turn() noexcept;
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// Joins the queue if the thread has not yet. Call it under the waiting room's lock.
  Seat& seat();

 private:
  Turn* outermost_;
  std::optional<Seat> seat_;
  bool is_seated_ = false;
};

/// The claims that are in the way of `wish`: at least one for each thread, and usually no more.
/// With `one_will_do`, only the first that is found.
std::vector<Claim> obstacles(const Wish& wish, bool one_will_do = false);

/// Call after a claim ends on a storage that has waiters, without the storage's lock. The pointer
/// is only compared, so the storage may already be destroyed.
void wake_waiters(const Storage* storage) noexcept;

}  // namespace ferry::detail
