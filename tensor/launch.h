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
/// One argument of `launch`: a tensor if `operand.handle` is set, and otherwise the bytes of a
/// value.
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

/// If `seconds` is not null, also waits for the kernel and stores its duration there.
FERRY_API void launch(const Where& where, const Kernel& kernel, const LaunchConfig& config,
                      std::span<const LaunchArgument> arguments, double* seconds);
}  // namespace detail

/// Acquires the requested tensors, enqueues `kernel` on the stream of `where`, and ends the
/// accesses.
///
/// ```
/// ferry::launch(s, scale, {blocks, 256}, ferry::read(x), ferry::write_only(y), 2.0f, n);
/// ```
///
/// The kernel gets a request as a pointer to the first element. After the pointer of
/// `read(view).with_strides()`, it also gets each axis's `Access::stride` as a 64-bit integer. Any
/// other argument is passed by value with no conversion, so it must have the parameter's type.
///
/// Does not wait for the kernel. Blocks and throws as `acquire` does. Also throws
/// `kInvalidArgument`, and leaves the tensors as they were, if:
///
/// - the kernel was compiled for another device;
/// - the grid has a negative extent, or the block has no threads;
/// - a view that is not dense is requested without `with_strides()`;
/// - a non-zero integer is given for a floating-point parameter, or the reverse, and the backend
///   knows the parameters' types;
/// - the device refuses the launch.
template <class... Arguments>
void launch(const Where& where, const Kernel& kernel, const LaunchConfig& config,
            const Arguments&... arguments) {
  const std::array<detail::LaunchArgument, sizeof...(arguments)> list{arguments...};
  detail::launch(where, kernel, config, list, nullptr);
}

/// As `launch`, and then blocks until the kernel has ended. Returns the kernel's time by the
/// device's clock, without the transfers and waits before it. Besides the errors of `launch`,
/// throws `kUnsupported` if the device cannot time its work, `kInvalidArgument` on a stream that
/// `Graph::capture` is capturing, and `kDevice` if the kernel fails.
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
