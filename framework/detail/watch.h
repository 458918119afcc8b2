// Calling back when a point on a timeline has been passed.
#pragma once

#include <functional>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

enum class Callback {
  kQuick,
  kCoroutine,  // It may block.
};

/// Calls `callback` on the pool once the work has ended, well or badly. It must not throw. An event
/// must cover `stamp`.
void watch(const Stamp& stamp, Callback kind, std::function<void()> callback);

}  // namespace ferry::detail
