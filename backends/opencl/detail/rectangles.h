// Copying boxes with OpenCL's commands for rectangles.
#pragma once

#include <span>

#include "ferry/backends/native/flat_box.h"
#include "ferry/backends/opencl/detail/loader.h"
#include "ferry/framework/extensions.h"

namespace ferry::opencl::detail {

/// These check the bounds, then enqueue as few commands as OpenCL's rules for pitches allow.
void copy_boxes(const ferry::native::FlatBox& source, const Memory& target,
                std::span<const PitchedRegion> boxes, _cl_command_queue* queue);
void copy_boxes(const Memory& source, const ferry::native::FlatBox& target,
                std::span<const PitchedRegion> boxes, _cl_command_queue* queue);
void copy_boxes(const Memory& source, const Memory& target, std::span<const PitchedRegion> boxes,
                _cl_command_queue* queue);

}  // namespace ferry::opencl::detail
