// The handles to compiled code, and the geometry of a launch.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"
#include "ferry/framework/stream.h"

namespace ferry {

namespace detail {
class ModuleState;
struct KernelState;

/// What a kernel's argument or parameter is, if it is known to be a single number.
enum class Number : std::uint8_t { kUnknown, kInteger, kFloatingPoint };
}  // namespace detail

/// The size of a grid or a block: up to three extents, of which those left out are 1.
struct Dim3 {
  /// All extents are 1.
  constexpr Dim3() = default;
  /// Takes integers of any types.
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  constexpr Dim3(X width, Y height = 1, Z depth = 1)
      : x(static_cast<std::int64_t>(width)),
        y(static_cast<std::int64_t>(height)),
        z(static_cast<std::int64_t>(depth)) {}
  /// Converts anything with members `x`, `y` and `z`, such as CUDA's `dim3`.
  template <class Other>
    requires requires(Other other) { other.x + other.y + other.z; }
  constexpr Dim3(const Other& other) : Dim3(other.x, other.y, other.z) {}

  std::int64_t x = 1;  ///< The first extent.
  std::int64_t y = 1;  ///< The second extent.
  std::int64_t z = 1;  ///< The third extent.
};

/// How `launch` runs a kernel.
struct LaunchConfig {
  Dim3 grid;                      ///< In blocks. An empty grid launches nothing.
  Dim3 block;                     ///< In threads.
  std::size_t shared_bytes = 0;   ///< Dynamic shared memory for each block.
  std::vector<Event> after = {};  ///< Events to wait for, besides what the tensors need.
};

/// A function of a module, for `launch`. Keeps its device alive.
class FERRY_API Kernel : public detail::Handle<detail::KernelState> {
 public:
  using Handle::Handle;

  /// The name that was given to `Module::kernel`.
  const std::string& name() const noexcept;
};

/// The result of `Device::compile`. Keeps its device alive.
class FERRY_API Module : public detail::Handle<detail::ModuleState> {
 public:
  using Handle::Handle;

  /// Looks up a kernel, and caches it. The first call for a name asks the driver, which may block
  /// to load the code. Throws `kInvalidArgument` if the module has no such kernel, or if the name
  /// fits several.
  Kernel kernel(const std::string& name) const;
};

}  // namespace ferry
