// `acquire`: opening accesses to several tensors in one step.
#pragma once

#include <array>
#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ferry/tensor/access.h"
#include "ferry/tensor/tensor_base.h"

namespace ferry {

namespace detail {
template <class T>
concept Tensor = std::derived_from<std::remove_cvref_t<T>, HandleBase>;

/// What `ferry::read`, `read_write` and `write_only` return. It refers to a named tensor or view,
/// and owns a temporary one.
template <class Held, Mode kMode>
struct Request {
  using Element = typename std::remove_cvref_t<Held>::element_type;
  using Result = Access<std::conditional_t<kMode == Mode::kRead, const Element, Element>>;

  Operand operand() const noexcept { return {&tensor, kMode}; }

  /// For `launch`: after the pointer, passes the kernel each axis's `Access::stride` as a 64-bit
  /// integer. `launch` requires this for a view that is not dense.
  [[nodiscard]] Request with_strides() const { return {tensor, true}; }

  Held tensor;
  bool passes_strides = false;
};
}  // namespace detail

/// A request to read a tensor or view, for `acquire`, `launch` or `AnyRequest`. Making a request
/// accesses nothing, so it does not block and throws no `Error`. The request refers to `tensor`, or
/// keeps it if it is a temporary.
///
/// Every request has a member function `with_strides()`, which returns a request that makes
/// `launch` pass the strides as well as the pointer.
template <detail::Tensor T>
[[nodiscard]] detail::Request<T, detail::Mode::kRead> read(T&& tensor) {
  return {std::forward<T>(tensor)};
}
/// As `read`, for work that reads and changes the elements.
template <detail::Tensor T>
[[nodiscard]] detail::Request<T, detail::Mode::kReadWrite> read_write(T&& tensor) {
  return {std::forward<T>(tensor)};
}
/// As `read`, for work that writes every element and reads none. The old values are not
/// transferred.
template <detail::Tensor T>
[[nodiscard]] detail::Request<T, detail::Mode::kWriteOnly> write_only(T&& tensor) {
  return {std::forward<T>(tensor)};
}

/// Opens an access for every request, and returns the `Access` guards as a tuple. If one cannot be
/// opened, none is.
///
/// ```
/// auto [in, out] = ferry::acquire(s, ferry::read(x), ferry::write_only(y));
/// ```
///
/// Requests may overlap, as they do for work in place, and then share memory. While the call waits
/// for another thread it holds none of its tensors, so their order cannot cause a deadlock. Blocks
/// and throws as `SharedTensor::read`, `read_write` and `write_only` do.
template <class... Held, detail::Mode... kModes>
[[nodiscard]] auto acquire(const Where& where, const detail::Request<Held, kModes>&... requests) {
  constexpr std::size_t kCount = sizeof...(requests);
  std::tuple<typename detail::Request<Held, kModes>::Result...> accesses;
  const std::array<detail::Operand, kCount> operands{requests.operand()...};
  const auto guards = std::apply(
      [](auto&... access) {
        return std::array<detail::Lease*, kCount>{detail::Guards::of(access)...};
      },
      accesses);
  detail::acquire(where, operands, guards);
  return accesses;
}

}  // namespace ferry
