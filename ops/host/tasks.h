// Running tasks on the backends whose streams run host code.
#pragma once

#include "ferry/ops/detail/task.h"

namespace ferry::ops::cpu {

bool serves(const Device& device);

/// Blocks and throws as `acquire` does.
void run(const Stream& stream, const detail::Task& task);

}  // namespace ferry::ops::cpu
