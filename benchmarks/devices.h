// Finds the devices that rows need besides the one that was asked for.
#pragma once

#include <optional>

#include "ferry/ferry.h"

namespace compare {

/// The device itself if it is OpenCL's, else OpenCL's view of the same card, else any of OpenCL's.
std::optional<ferry::Device> opencl_for(const ferry::Device& device);

}  // namespace compare
