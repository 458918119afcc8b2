// Running a compiled kernel on tensors.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <span>
#include <type_traits>

#include "ferry/framework/api.h"
#include "ferry/framework/kernel.h"
#include "ferry/tensor/acquire.h"

namespace ferry {

namespace detail {
/// A tensor if `operand` names one, else a value.
struct LaunchArgument {
  LaunchArgument() noexcept = default;

  template <class Held, Mode kMode>
  LaunchArgument(const Request<Held, kMode>& request) noexcept
      : operand(request.operand()), passes_strides(request.passes_strides) {}

  template <class Value>
  LaunchArgument(const Value& argument) noexcept
      : number(std::is_floating_point_v<Value>                      ? Number::kFloatingPoint
               : std::is_integral_v<Value> || std::is_enum_v<Value> ? Number::kInteger
                                                                    : Number::kUnknown),
        value(static_cast<const void*>(&argument)),
        size(sizeof(Value)) {
    static_assert(!Tensor<Value>,
                  "say how a tensor is used: read(x), read_write(x), write_only(x)");
    static_assert(std::is_trivially_copyable_v<Value>, "a kernel's arguments are passed as bytes");
  }

  Operand operand{};
  bool passes_strides = false;
  Number number = Number::kUnknown;
  const void* value = nullptr;
  std::size_t size = 0;
};

/// If `seconds` is not null, waits for the kernel and sets it.
FERRY_API void launch(const Where& where, const Kernel& kernel, const LaunchConfig& config,
                      std::span<const LaunchArgument> arguments, double* seconds);
}  // namespace detail

/// Acquires the tensors, enqueues the kernel and releases them. A request is passed as a pointer to
/// its first element, anything else by value, with no conversion. A request of a view that is not
/// dense must be made `with_strides()`.
/// Blocks and throws as `acquire` does, or throws `kInvalidArgument` for a launch that the device
/// refuses; the tensors are then as they were.
template <class... Arguments>
void launch(const Where& where, const Kernel& kernel, const LaunchConfig& config,
            const Arguments&... arguments) {
  const std::array<detail::LaunchArgument, sizeof...(arguments)> list{arguments...};
  detail::launch(where, kernel, config, list, nullptr);
}

/// The same, then blocks until the kernel has ended. Returns its time by the device's clock,
/// without the transfers and waits before it. Throws `kUnsupported` if the device has no clock.
template <class... Arguments>
std::chrono::duration<double> timed_launch(const Where& where, const Kernel& kernel,
                                           const LaunchConfig& config,
                                           const Arguments&... arguments) {
  const std::array<detail::LaunchArgument, sizeof...(arguments)> list{arguments...};
  double seconds = 0;
  detail::launch(where, kernel, config, list, &seconds);
  return std::chrono::duration<double>(seconds);
}

}  // namespace ferry
