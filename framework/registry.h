// Finding and opening devices by name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"
#include "ferry/framework/hardware.h"

namespace ferry {

struct BackendInfo {
  std::string name;
  std::vector<Hardware> hardware;
  std::string reason;  // Why `hardware` is empty, if it is.
};

/// Every backend, in order of name. Loads their drivers.
FERRY_API std::vector<BackendInfo> backends();

/// Opens "BACKEND:ID", or "BACKEND" for its device 0. "auto" is the device that the environment
/// variable FERRY_DEVICE names, or else the best one present. One name always gives equal devices.
/// Throws `kNoDevice` with the reason, or `kInvalidArgument` for a malformed name.
FERRY_API Device open(std::string_view name);

}  // namespace ferry
