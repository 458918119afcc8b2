// Accesses and launches whose operands are known only at run time.
#pragma once

#include <cstddef>
#include <span>
#include <variant>
#include <vector>

#include "ferry/tensor/launch.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry {

/// A request whose tensor type and access mode are known only at run time, so that requests can be
/// kept in a container. It has a handle of its own to the tensor or view. No member blocks.
class FERRY_API AnyRequest {
 public:
  /// Converts from `read(x)`, `read_write(x)` or `write_only(x)`. Throws no `Error`.
  template <class Held, detail::Mode kMode>
  AnyRequest(const detail::Request<Held, kMode>& request)
      : handle_(hold(request.tensor)), mode_(kMode), passes_strides_(request.passes_strides) {}

  /// The requested elements as a tensor. Throws `kInvalidShape` if they are a view that is not
  /// dense.
  const AnyTensor& tensor() const;
  /// The requested elements as a view, whether or not they are dense. Throws no `Error`.
  AnyView view() const;
  /// Whether the request is `read_write` or `write_only`.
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

/// As `acquire`, for a list of requests. Returns their guards in the same order. Every guard points
/// to plain `std::byte`, but you must not write through the guard of a `read`. Blocks and throws as
/// `acquire` does.
[[nodiscard]] FERRY_API std::vector<Access<std::byte>> acquire_all(
    const Where& where, std::span<const AnyRequest> requests);

/// An argument for `launch_with`: a request for a tensor or view, or the bytes of a value.
using AnyArgument = std::variant<AnyRequest, std::vector<std::byte>>;

/// As `launch`, for a list of arguments. Blocks and throws as `launch` does.
FERRY_API void launch_with(const Where& where, const Kernel& kernel, const LaunchConfig& config,
                           std::span<const AnyArgument> arguments);

namespace detail {
/// As `launch_with`. `numbers` is empty, or says for each argument whether it is an integer or a
/// floating-point number, so that it can be checked against the kernel's parameter.
FERRY_API void launch_with_numbers(const Where& where, const Kernel& kernel,
                                   const LaunchConfig& config,
                                   std::span<const AnyArgument> arguments,
                                   std::span<const Number> numbers);
}  // namespace detail

}  // namespace ferry
