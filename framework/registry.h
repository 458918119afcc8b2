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

/// Every backend, in order of name, then each plug-in that failed to load, under its path.
/// Loads their drivers, and the plug-ins in FERRY_PLUGIN_PATH.
FERRY_API std::vector<BackendInfo> backends();

/// Opens "BACKEND:ID", or "BACKEND" for its device 0. "auto" is the device that the environment
/// variable FERRY_DEVICE names, or else the best one present. One name always gives equal devices.
/// Throws `kNoDevice` with the reason, or `kInvalidArgument` for a malformed name.
FERRY_API Device open(std::string_view name);

/// Loads the backend in a shared library, for good, and returns its name. Loading it again does
/// nothing. Throws `kIo` for a missing file or symbol, `kUnsupported` for a wrong ABI version, or
/// `kInvalidArgument` for a name that is taken.
FERRY_API std::string load_plugin(const std::string& path);

}  // namespace ferry
