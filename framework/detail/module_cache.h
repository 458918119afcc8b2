// A device's compiled modules and their kernels, kept for as long as the device.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/extensions.h"

namespace ferry::detail {

struct KernelState {
  DeviceState* device;
  std::string name;
  std::unique_ptr<IKernel> backend;
  std::span<const Number> numbers = {};  // Empty unless the backend has `INumberParameters`.
};

class ModuleState {
 public:
  ModuleState(DeviceState& device, std::unique_ptr<IModule> backend)
      : device_(device), backend_(std::move(backend)) {}

  KernelState& kernel(const std::string& name);

 private:
  DeviceState& device_;
  std::unique_ptr<IModule> backend_;
  Mutex mutex_;
  std::map<std::string, KernelState> kernels_;
};

class ModuleCache {
 public:
  explicit ModuleCache(DeviceState& device) : device_(device) {}

  ModuleState& compile(std::string_view source, const std::vector<std::string>& options);
  KernelState* find_kernel(std::string_view key);
  /// Throws `kInvalidArgument` for another device's.
  void remember_kernel(std::string_view key, KernelState& kernel);
  void clear() noexcept { modules_.clear(); }

 private:
  // The whole text, not a hash of it, so that no collision can return the wrong module.
  using Key = std::pair<std::string, std::vector<std::string>>;

  DeviceState& device_;
  Mutex mutex_;
  std::map<Key, std::unique_ptr<ModuleState>> modules_;
  std::map<std::string, KernelState*, std::less<>> kernels_;
};

}  // namespace ferry::detail
