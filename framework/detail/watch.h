// Calling back when a point on a timeline has been passed.
#pragma once

#include <functional>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// Calls `callback` on the pool once the work has ended, well or badly. It may block, but must not
/// throw. An event must cover `stamp`.
void watch(const Stamp& stamp, std::function<void()> callback);

}  // namespace ferry::detail
