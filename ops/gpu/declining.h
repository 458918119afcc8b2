// Leaving an operation to other code when the machine lacks a library that it needs.
#pragma once

#include "ferry/ferry.h"
#include "ferry/framework/backend.h"

namespace ferry::ops::gpu {

/// Returns what `attempt()` returns, or false if it throws `kUnsupported`, as it does without NVRTC
/// or cuBLAS. Trying is the only way to know, since a cached kernel needs no NVRTC. `attempt` must
/// not change the output before it throws that.
template <class Attempt>
bool runs_if_supported(const Stream& stream, Attempt attempt) {
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) throw;
    check_usable(stream);  // A stream that is being captured is the caller's mistake.
    trace_note(error.what());
    return false;
  }
}

/// `function` as an implementation that declines in that way.
template <class Function>
auto or_decline(Function function) {
  return [function](const Stream& stream, const auto& operation) {
    return runs_if_supported(stream, [&] { return function(stream, operation); });
  };
}

}  // namespace ferry::ops::gpu
