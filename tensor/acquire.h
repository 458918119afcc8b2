// Opening several accesses together.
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

/// Refers to a named tensor or view, and owns a temporary one.
template <class Held, Mode kMode>
struct Request {
  using Element = typename std::remove_cvref_t<Held>::element_type;
  using Result = Access<std::conditional_t<kMode == Mode::kRead, const Element, Element>>;

  Operand operand() const noexcept { return {&tensor, kMode}; }

  /// For `launch`: passes the kernel one 64-bit integer for each axis after the pointer, which is
  /// that axis's `Access::stride`. A view that is not dense can be launched on in no other way.
  [[nodiscard]] Request with_strides() const { return {tensor, true}; }

  Held tensor;
  bool passes_strides = false;
};
}  // namespace detail

/// Requests for `acquire` and `launch`, of a tensor or a view. They do nothing by themselves.
template <detail::Tensor T>
[[nodiscard]] detail::Request<T, detail::Mode::kRead> read(T&& tensor) {
  return {std::forward<T>(tensor)};
}
template <detail::Tensor T>
[[nodiscard]] detail::Request<T, detail::Mode::kReadWrite> read_write(T&& tensor) {
  return {std::forward<T>(tensor)};
}
template <detail::Tensor T>
[[nodiscard]] detail::Request<T, detail::Mode::kWriteOnly> write_only(T&& tensor) {
  return {std::forward<T>(tensor)};
}

/// A tuple with an `Access` for each request: all of them, or an exception and none. Requests may
/// overlap, as for work in place, and then share memory. Blocks and throws as one access does.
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
