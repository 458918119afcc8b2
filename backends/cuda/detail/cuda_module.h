// Turning source, PTX, a cubin or a fatbin into a loaded module.
#pragma once

#include <memory>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/backends/cuda/device_info.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

std::unique_ptr<IModule> build_module(const std::shared_ptr<ContextState>& context,
                                      const DeviceInfo& card, std::string_view source,
                                      const std::vector<std::string>& options);

}  // namespace ferry::cuda::detail
