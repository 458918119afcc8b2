// Accesses and launches whose operands are known only at run time.
#pragma once

#include <cstddef>
#include <span>
#include <variant>
#include <vector>

#include "ferry/tensor/launch.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry {

/// Holds `read(x)`, `read_write(x)` or `write_only(x)`, of any tensor or view.
class FERRY_API AnyRequest {
 public:
  template <class Held, detail::Mode kMode>
  AnyRequest(const detail::Request<Held, kMode>& request)
      : handle_(hold(request.tensor)), mode_(kMode), passes_strides_(request.passes_strides) {}

  /// Throws `kInvalidShape` if the request is of a view that is not dense.
  const AnyTensor& tensor() const;
  AnyView view() const;
  bool writes() const noexcept { return mode_ != detail::Mode::kRead; }

 private:
  friend struct detail::AnyRequests;
  using Handle = std::variant<AnyTensor, AnyView>;

  template <class Self, class View, class T>
  static Handle hold(const detail::TensorHandle<Self, View, T>& tensor) {
    return Handle(std::in_place_type<AnyTensor>, static_cast<const Self&>(tensor));
  }
  static Handle hold(const detail::ViewBase& view);

  Handle handle_;
  detail::Mode mode_;
  bool passes_strides_;
};

/// Blocks and throws as `acquire` does. The bytes of a read must not be written.
[[nodiscard]] FERRY_API std::vector<Access<std::byte>> acquire_all(
    const Where& where, std::span<const AnyRequest> requests);

/// A tensor, or the bytes of a value.
using AnyArgument = std::variant<AnyRequest, std::vector<std::byte>>;

/// Blocks and throws as `launch` does.
FERRY_API void launch_with(const Where& where, const Kernel& kernel, const LaunchConfig& config,
                           std::span<const AnyArgument> arguments);

namespace detail {
/// The same, where `numbers` is empty or says what each argument is.
FERRY_API void launch_with_numbers(const Where& where, const Kernel& kernel,
                                   const LaunchConfig& config,
                                   std::span<const AnyArgument> arguments,
                                   std::span<const Number> numbers);
}  // namespace detail

}  // namespace ferry
