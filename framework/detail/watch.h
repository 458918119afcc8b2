// Calling back when a point on a timeline has been passed.
#pragma once

#include <functional>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

enum class Callback {
  kQuick,     // May run in the caller, or ahead of other callbacks.
  kMayBlock,  // Gets a thread to itself.
};

/// Calls `callback`, which must not throw, once the work has ended, well or badly. One thread waits
/// for all the points of a timeline that are watched in order.
void watch(const Stamp& stamp, Callback kind, std::function<void()> callback);

}  // namespace ferry::detail
