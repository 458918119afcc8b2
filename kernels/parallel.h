// Running a portable kernel over a range of indices, on any device.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>

#include "ferry/kernels/define.h"
#include "ferry/tensor/acquire.h"

namespace ferry {

/// The indices that a kernel runs over: `n`, `{rows, columns}`, `x.shape()`, or half-open intervals
/// such as `{{1, rows - 1}, {1, columns - 1}}`.
class Indices {
 public:
  template <std::integral Integer>
  Indices(Integer count) noexcept {
    add({0, count});
  }
  Indices(std::initializer_list<detail::Extent> extents) noexcept {
    for (const detail::Extent extent : extents) add({0, extent});
  }
  Indices(const Shape& shape) noexcept {
    for (const std::int64_t extent : shape.extents()) add({0, extent});
  }
  Indices(std::initializer_list<Interval> box) noexcept : Indices(std::span(box)) {}
  Indices(std::span<const Interval> box) noexcept {
    for (const Interval interval : box) add(interval);
  }

 private:
  friend struct detail::portable::Call;

  void add(Interval interval) noexcept {
    if (rank_ < detail::portable::kMostRangeAxes) {
      box_.begin[rank_] = interval.begin;
      box_.end[rank_] = interval.end;
    }
    ++rank_;
  }

  detail::portable::Box box_{};
  std::size_t rank_ = 0;
};

namespace detail::portable {

/// `arguments` point to a `HandleBase`, or for a `Value` to its parameter's type.
FERRY_API void run(const Where& where, const Indices& range, const Site& site,
                   const void* const* arguments);

template <class Argument>
struct ElementOf {
  using Type = Anything;
};
template <Tensor Argument>
struct ElementOf<Argument> {
  using Type = typename Argument::element_type;
};

template <class Kernel, class... Arguments>
using SignatureOf =
    decltype(typename Kernel::Deduce()(Passed<typename ElementOf<Arguments>::Type>()...));

/// Numbers convert as in a function call, except that a fraction is never cut off.
template <class From, class To>
concept Converts = std::is_same_v<From, To> || (std::is_floating_point_v<To> && Number<From>) ||
                   (std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                    (std::is_integral_v<From> || std::is_enum_v<From>));

template <class Formals, class... Arguments>
inline constexpr bool kValuesConvert = false;
template <class... Formals, class... Arguments>
inline constexpr bool kValuesConvert<List<Formals...>, Arguments...> =
    ((Formals::kRole != Role::kValue || Converts<Arguments, Computed<typename Formals::Element>>) &&
     ...);

// A compiler names the one of these that a wrong call fails.
template <class Kernel, class... Arguments>
concept OneArgumentForEachParameter = (Kernel::kParameterCount == sizeof...(Arguments));

template <class Kernel, class... Arguments>
concept TensorsHaveTheParametersTypes = requires { typename SignatureOf<Kernel, Arguments...>; };

template <class Kernel, class... Arguments>
concept ValuesHaveTheParametersTypes =
    kValuesConvert<typename SignatureOf<Kernel, Arguments...>::Formals, Arguments...>;

template <class Kernel, class... Arguments>
concept Accepts = OneArgumentForEachParameter<Kernel, Arguments...> &&
                  TensorsHaveTheParametersTypes<Kernel, Arguments...> &&
                  ValuesHaveTheParametersTypes<Kernel, Arguments...>;

template <class Kernel, class Signature>
struct Caller;

template <class Kernel, class... Generics, class... Formals>
struct Caller<Kernel, Signature<List<Generics...>, List<Formals...>>> {
  using Host = Loops<Kernel, List<Generics...>, List<Formals...>>;

  static constexpr Type kGenerics[]{type_of<Generics>()..., {}};
  static constexpr Parameter kParameters[]{Formals::describe()...};
  static constinit inline Site site{Kernel::describe(),
                                    Kernel::kUnit,
                                    {kGenerics, sizeof...(Generics)},
                                    kParameters,
                                    Kernel::kAxes,
                                    &Host::template run<Layout::kChecked, true>,
                                    &Host::template run<Layout::kStrided, true>,
                                    &Host::template run<Layout::kContiguous, true>,
                                    Host::alone()};

  template <std::size_t... kIndex>
  static void call(const Where& where, const Indices& range,
                   std::index_sequence<kIndex...> /*unused*/, const auto&... arguments) {
    [&](const auto&... converted) {
      const void* const addresses[]{&converted...};
      run(where, range, site, addresses);
    }(convert<Formals>(arguments, kIndex)...);
  }

 private:
  template <class P, class From>
  static decltype(auto) convert(const From& argument, [[maybe_unused]] std::size_t index) {
    using To = Computed<typename P::Element>;
    if constexpr (P::kRole != Role::kValue) {
      return static_cast<const HandleBase&>(argument);
    } else if constexpr (std::is_integral_v<To> && !std::is_same_v<From, To>) {
      const auto value = static_cast<To>(argument);
      if (static_cast<From>(value) != argument || (value > To{}) != (argument > From{}))
        refuse_value(site, index);
      return To{value};
    } else {
      return static_cast<To>(argument);
    }
  }
};

template <class Kernel, class... Arguments>
using CallerOf = Caller<Kernel, SignatureOf<Kernel, Arguments...>>;

template <class Kernel, class... Arguments>
concept HasASumMinimumOrMaximum = CallerOf<Kernel, Arguments...>::Host::kReduces;

}  // namespace detail::portable

/// Acquires the tensors as the kernel's parameters say, enqueues its body for each point of
/// `range`, and releases them. An empty range does nothing. Where the device cannot run the kernel,
/// the host does, and the trace and the report say so.
///
/// Blocks and throws as `acquire` does. Also blocks to compile, at the first call of each kind on a
/// device, and until the work has ended if it runs on the host's default stream. Throws
/// `kInvalidShape` for a range or view of the wrong rank, `kInvalidArgument` for a number that its
/// parameter cannot hold, and `kCompile`; the tensors are then as they were.
template <class Kernel, class... Arguments>
  requires detail::portable::Accepts<Kernel, Arguments...> &&
           (!detail::portable::HasASumMinimumOrMaximum<Kernel, Arguments...>)
void parallel_for(const Where& where, const Indices& range, Kernel /*kernel*/,
                  const Arguments&... arguments) {
  detail::portable::CallerOf<Kernel, Arguments...>::call(
      where, range, std::index_sequence_for<Arguments...>(), arguments...);
}

/// The same for a kernel with `Sum`, `Minimum` or `Maximum` parameters. Each result replaces the
/// one element of its argument, on the device. An empty range gives zero, the highest value of the
/// type and the lowest, which for floating point are infinities. The same call on the same device
/// gives the same bits each time.
template <class Kernel, class... Arguments>
  requires detail::portable::Accepts<Kernel, Arguments...> &&
           detail::portable::HasASumMinimumOrMaximum<Kernel, Arguments...>
void parallel_reduce(const Where& where, const Indices& range, Kernel /*kernel*/,
                     const Arguments&... arguments) {
  detail::portable::CallerOf<Kernel, Arguments...>::call(
      where, range, std::index_sequence_for<Arguments...>(), arguments...);
}

}  // namespace ferry
