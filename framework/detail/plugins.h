// The registry's view of plug-ins.
#pragma once

#include <vector>

#include "ferry/framework/registry.h"

namespace ferry::detail {

/// Loads what FERRY_PLUGIN_PATH names, the first time. Returns every plug-in that failed to load.
std::vector<BackendInfo> search_for_plugins();

}  // namespace ferry::detail
