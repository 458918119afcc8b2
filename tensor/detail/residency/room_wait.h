// Waiting for other threads to leave room on a device: in turn, and not for ever.
#pragma once

#include "ferry/tensor/detail/claims/precedence.h"
#include "ferry/tensor/detail/claims/waiting_room.h"
#include "ferry/tensor/detail/residency/outlook.h"

namespace ferry::detail {

/// One call of the user's that may need memory. When an attempt finds no room, the call gives up
/// all its claims, so that it is in nobody's way, waits here and starts again.
class RoomWait {
 public:
  RoomWait() noexcept;
  ~RoomWait();
  RoomWait(const RoomWait&) = delete;
  RoomWait& operator=(const RoomWait&) = delete;

  /// The calling thread's innermost `RoomWait`. All code that allocates blocks runs inside one.
  static RoomWait& current() noexcept;

  /// Whether an earlier request may have precedence for room on `device`, or on the host, where
  /// evicted bytes go.
  static bool may_have_to_give_way(const DeviceState& device);
  /// Blocks while an earlier request has such precedence. Call it before each attempt, with none of
  /// the attempt's claims open.
  void give_way(const DeviceState& device);

  /// Records why a search for room in this attempt has failed.
  void note(Outlook outlook);
  /// Call if the next attempt will ask for different memory, so that this attempt's outlooks do not
  /// apply to it.
  void forget_attempt() noexcept { outlooks_.clear(); }
  /// Call when an attempt has thrown `refusal`, a `kOutOfMemory`. Blocks until another attempt is
  /// due. If no room is to be expected, throws `refusal`, and adds why if it has waited.
  void wait(const Error& refusal);

  /// Sleeps briefly, with the attempt's claims still open, because `threads` are copying from what
  /// it could evict. Returns false at once if all of them are waiting for this thread and there is
  /// no other hope.
  bool pause(DeviceState& device, const Threads& threads, bool has_other_hope, int pauses);
  void end_pauses() noexcept;

 private:
  void sit();
  /// Text for the error, or null while it is worth waiting.
  const char* reason_to_give_up(const Outlook* outlook, Clock::time_point now);
  void update_precedence(const Outlook* outlook, Clock::time_point now);
  /// Gives this request precedence on `device`, or nowhere if that is null.
  void set_precedence(DeviceState* device) noexcept;
  void let_holders_pass(const Outlook& outlook);
  bool has_precedence(const DeviceState& device, Clock::time_point now) const noexcept;

  RoomWait* const outer_;
  Turn turn_;
  /// The latest outlook for each device in this attempt.
  std::vector<Outlook> outlooks_;

  // The state of a request that has joined the waiting room, which `sit` does. The room's lock
  // guards it.
  struct Seated {
    Seat& seat;
    RoomWait* outer;
    Precedence precedence = Precedence();
    /// The device on which it has precedence, or null.
    std::shared_ptr<DeviceState> crowded = nullptr;
    /// The device on which the last attempt found no room. It is only compared, never dereferenced.
    const DeviceState* short_on = nullptr;
    Clock::time_point first_wait = {};
    /// A request number from the time of the first wait. The thread's claims with lower numbers are
    /// guards that it keeps while it waits, and later ones belong to its attempts.
    std::uint64_t first_retry = 0;
    Clock::time_point deadline = {};
    std::optional<Clock::time_point> hopeless_since = std::nullopt;
    int second_chances = 0;
    Clock::time_point last_woken = Clock::now();
    Clock::duration interval = std::chrono::microseconds(50);
  };
  std::optional<Seated> seated_;
};

/// Calls `attempt` until it does not throw `kOutOfMemory`, or room is not to be expected. Each
/// attempt opens and ends its own claims.
void with_room(const DeviceState& device, FunctionRef<void()> attempt);

}  // namespace ferry::detail
