// Leaving an operation to other code when the machine lacks a library that it needs.
#pragma once

#include "ferry/ferry.h"
#include "ferry/framework/backend.h"

namespace ferry::ops::gpu {

/// `function` as an implementation that declines instead of throwing `kUnsupported`, as it does
/// without NVRTC or cuBLAS. Trying is the only way to know: a cached kernel needs no NVRTC.
/// `function` must not have changed the output by then.
template <class Function>
auto or_decline(Function function) {
  return [function](const Stream& stream, const auto& operation) {
    try {
      return function(stream, operation);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) throw;
      check_usable(stream);  // A stream that is being captured is the caller's mistake.
      trace_note(error.what());
      return false;
    }
  };
}

}  // namespace ferry::ops::gpu
