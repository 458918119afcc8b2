// Accesses and launches whose operands are known only at run time.
#pragma once

#include <cstddef>
#include <span>
#include <variant>
#include <vector>

#include "ferry/tensor/launch.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry {

/// Holds `read(x)`, `read_write(x)` or `write_only(x)`, of any tensor.
class AnyRequest {
 public:
  template <class Held, detail::Mode kMode>
  AnyRequest(const detail::Request<Held, kMode>& request) : tensor_(request.tensor), mode_(kMode) {}

  const AnyTensor& tensor() const noexcept { return tensor_; }
  bool writes() const noexcept { return mode_ != detail::Mode::kRead; }

 private:
  friend struct detail::AnyRequests;
  AnyTensor tensor_;
  detail::Mode mode_;
};

/// Blocks and throws as `acquire` does. The bytes of a read must not be written.
[[nodiscard]] FERRY_API std::vector<Access<std::byte>> acquire_all(
    const Where& where, std::span<const AnyRequest> requests);

/// A tensor, or the bytes of a value.
using AnyArgument = std::variant<AnyRequest, std::vector<std::byte>>;

/// Blocks and throws as `launch` does.
FERRY_API void launch_with(const Where& where, const Kernel& kernel, const LaunchConfig& config,
                           std::span<const AnyArgument> arguments);

}  // namespace ferry
