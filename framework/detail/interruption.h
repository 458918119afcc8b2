// Lets a language binding end a wait, as Python does for Ctrl-C.
#pragma once

#include <chrono>
#include <functional>

#include "ferry/framework/api.h"

namespace ferry::detail {

/// While it lasts, this thread's long waits call `check` now and then, with no lock held. What that
/// throws ends the wait, and is passed on unchanged. The work that was waited for goes on.
class FERRY_API Interruption {
 public:
  static constexpr std::chrono::milliseconds kInterval{50};

  explicit Interruption(void (*check)()) noexcept;
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  /// Whether this thread has one.
  static bool is_possible() noexcept;
  /// Calls this thread's `check`, if it has one and has not called it in the last `kInterval`.
  static void check_if_due();

 private:
  void (*outer_)();
};

/// While this lives, an `Interruption` may end this thread's waits for a device. Waits outside such
/// a scope protect memory that is about to be freed or reused, so they must last until the work has
/// ended.
class SafeToInterrupt {
 public:
  SafeToInterrupt() noexcept;
  ~SafeToInterrupt();
  SafeToInterrupt(const SafeToInterrupt&) = delete;
  SafeToInterrupt& operator=(const SafeToInterrupt&) = delete;

  /// Call this before a driver's wait, which cannot be interrupted. Inside a `SafeToInterrupt`
  /// scope, on a thread that has an `Interruption`, it polls until `has_ended` returns true.
  /// Otherwise it returns at once.
  static void poll_until(const std::function<bool()>& has_ended);

 private:
  bool outer_;
};

}  // namespace ferry::detail
