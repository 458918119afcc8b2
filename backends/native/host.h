// The host as a device.
#pragma once

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry {

/// The host as a device: the same as `open("native")`. Starts no thread, touches no driver and does
/// not block. Throws `kIo` if the file that `FERRY_TRACE` names cannot be written.
FERRY_API Device host();

}  // namespace ferry
