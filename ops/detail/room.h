// What operations ask before they decide to work on a part of their operands at a time.
#pragma once

#include <cstdint>

#include "ferry/ferry.h"
#include "ferry/framework/capturing.h"

namespace ferry::ops::detail {

/// The most that tensors can hold on `device`, if nobody else uses it.
std::uint64_t room_on(const Device& device);

/// Whether the operation is being captured. The graph then decides what stays on the device and
/// when the rest is uploaded, so the operation holds no memory and records no event.
inline bool is_captured() noexcept { return ferry::detail::CallScope::is_captured(); }

/// Runs `action`, and returns false if the device had no room for it.
template <class Action>
bool finds_room(Action action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    return false;
  }
}

/// Returns what `attempt()` returns, which is whether it did the work, or false if the device had
/// no room.
template <class Attempt>
bool runs_with_room(Attempt attempt) {
  bool has_run = false;
  return finds_room([&] { has_run = attempt(); }) && has_run;
}

/// Throws any error that reading `x` would cause, such as `kUninitialized`. Operations call this
/// before they change an output. It does nothing during a capture, since a graph checks its inputs
/// when it is launched.
void require_readable(const Device& device, const AnyView& x);

/// Throws `kOutOfMemory`. `parts` is what the operation calls them, such as "tiles".
[[noreturn]] void refuse_for_room(const char* operation, const Device& device, const char* parts);

}  // namespace ferry::ops::detail
