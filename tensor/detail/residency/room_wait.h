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

  /// The calling thread's innermost. Whatever allocates runs inside one.
  static RoomWait& current() noexcept;

  /// Whether an earlier request may have precedence for room on `device`, or on the host, where
  /// evicted bytes go.
  static bool may_have_to_give_way(const DeviceState& device);
  /// Blocks while one has. Call it before each attempt, with no claim of the attempt open.
  void give_way(const DeviceState& device);

  /// A search of this attempt has failed.
  void note(Outlook outlook);
  /// The next attempt is of another kind, so what this one found says nothing about it.
  void forget_attempt() noexcept { outlooks_.clear(); }
  /// Call when an attempt has thrown `refusal`, a `kOutOfMemory`. Blocks until another attempt is
  /// due. If room is not to be expected, throws that error, with the reason if it has waited.
  void wait(const Error& refusal);

  /// For a search that goes on with its claims open, because `threads` are copying from what it
  /// could evict. Returns false at once if all of them are waiting for this thread.
  bool pause(DeviceState& device, const Threads& threads, bool has_other_hope, int pauses);
  void end_pauses() noexcept;

 private:
  void sit();
  /// Null while it is worth going on.
  const char* reason_to_give_up(const Outlook* outlook, Clock::time_point now);
  void update_precedence(const Outlook* outlook, Clock::time_point now);
  /// On null, it has precedence nowhere.
  void set_precedence(DeviceState* device) noexcept;
  void let_holders_pass(const Outlook& outlook);
  bool has_precedence(const DeviceState& device, Clock::time_point now) const noexcept;

  RoomWait* const outer_;
  Turn turn_;
  /// The last for each device.
  std::vector<Outlook> outlooks_;

  // The waiting room's lock guards the rest, which is set up by `sit`.
  struct Seated {
    Seat& seat;
    RoomWait* outer;
    Precedence precedence = Precedence();
    /// Where it has precedence.
    std::shared_ptr<DeviceState> crowded = nullptr;
    /// Where the last attempt found no room. Only ever compared.
    const DeviceState* short_on = nullptr;
    Clock::time_point first_wait = {};
    /// Its thread's claims from before this are guards that it keeps, and not those of an attempt.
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
