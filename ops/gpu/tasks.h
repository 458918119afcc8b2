// Running tasks on CUDA and OpenCL, with a generated kernel for each program and kind of layout.
#pragma once

#include "ferry/ops/detail/task.h"

namespace ferry::ops::gpu {

bool serves(const Device& device);

/// Returns false, having changed nothing, if the device lacks a compiler or the doubles that the
/// task needs. Blocks and throws as `launch` does.
bool try_run(const Stream& stream, const Device& device, const detail::Task& task);

}  // namespace ferry::ops::gpu
