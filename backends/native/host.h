// The host as a device.
#pragma once

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry {

/// The same as `open("native")`. Starts no thread and touches no driver.
FERRY_API Device host();

}  // namespace ferry
