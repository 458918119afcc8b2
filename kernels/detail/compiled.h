// The variants of a program that have been compiled, for all devices.
#pragma once

#include <memory>
#include <string>

#include "ferry/framework/detail/device_state.h"
#include "ferry/kernels/detail/source.h"

namespace ferry::detail::portable {

/// One variant, compiled for one device. A program keeps these in a linked list that only grows, at
/// the front, so that searching takes no lock. The lock in `Device::cached_kernel` would be a fifth
/// of the time that Ferry adds to a small launch.
struct Compiled {
  const DeviceState* device;
  /// Expires with the device, after which a new device may have the address in `device`.
  std::weak_ptr<DeviceState> lifetime;
  std::string key;
  IKernel* kernel;  // The device owns it.
  std::size_t most_threads;
  const Compiled* next;
};

inline const Compiled* find_compiled(const Program& program, const DeviceState& device,
                                     const Variant& variant) {
  const std::string_view key = variant.key(program.site.parameters.size());
  const Compiled* entry = program.compiled.load(std::memory_order_acquire);
  while (entry && (entry->device != &device || entry->key != key || entry->lifetime.expired()))
    entry = entry->next;
  return entry;
}

/// Compiles `variant` and adds it to the program's list. Throws `kCompile` with the user's file and
/// line.
const Compiled& compile(Program& program, const Device& device, const Variant& variant,
                        Dialect dialect);

}  // namespace ferry::detail::portable
