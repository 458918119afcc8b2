// Finding and opening devices by name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"
#include "ferry/framework/hardware.h"

namespace ferry {

/// One entry of `backends()`.
struct BackendInfo {
  std::string name;                ///< Such as "cuda". For a plug-in that failed to load, its path.
  std::vector<Hardware> hardware;  ///< The devices that the backend found.
  std::string reason;              ///< Why `hardware` is empty, if it is.
};

/// Lists every backend in order of name, and then each plug-in that failed to load. Blocks while it
/// loads the drivers and the plug-ins in `FERRY_PLUGIN_PATH`. A backend's error is not thrown, but
/// becomes its `reason`.
FERRY_API std::vector<BackendInfo> backends();

/// Opens the device `BACKEND:ID`, such as `cuda:1`. `BACKEND` alone means device 0. `auto` means
/// the device that the environment variable `FERRY_DEVICE` names, or else the best one present. The
/// same name always gives the same device, which stays open until the process ends.
///
/// The first call for a device blocks while its driver starts. Throws `kNoDevice` with the reason,
/// `kInvalidArgument` for a malformed name, and `kIo` if the file that `FERRY_TRACE` names cannot
/// be written.
FERRY_API Device open(std::string_view name);

/// Loads the backend in a shared library, and returns the backend's name. The library is never
/// unloaded, and loading it again does nothing. Blocks while the library loads.
///
/// Throws `kIo` for a missing file or symbol, `kUnsupported` for a wrong ABI version, and
/// `kInvalidArgument` if `path` has no slash or the backend's name is malformed or taken.
FERRY_API std::string load_plugin(const std::string& path);

}  // namespace ferry
