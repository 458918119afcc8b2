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

/// The range of indices that a kernel runs over, with one axis for each of the kernel's indices.
/// Pass `n`, `{rows, columns}`, `x.shape()`, or a half-open interval for each axis, such as
/// `{{1, rows - 1}, {1, columns - 1}}`. The constructors check nothing: `parallel_for` and
/// `parallel_reduce` do.
class Indices {
 public:
  /// One axis, from 0 up to but not including `count`.
  template <std::integral Integer>
  Indices(Integer count) noexcept {
    add({0, count});
  }
  /// One axis for each integer in `extents`, each starting at 0.
  Indices(std::initializer_list<detail::Extent> extents) noexcept {
    for (const detail::Extent extent : extents) add({0, extent});
  }
  /// The indices of every element of a tensor that has `shape`.
  Indices(const Shape& shape) noexcept {
    for (const std::int64_t extent : shape.extents()) add({0, extent});
  }
  /// One axis for each half-open interval in a list in braces.
  Indices(std::initializer_list<Interval> box) noexcept : Indices(std::span(box)) {}
  /// One axis for each half-open interval in `box`.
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

/// Runs one call. `arguments` has a pointer for each parameter: to the number or struct for a
/// `Value`, and otherwise to the tensor's `HandleBase`.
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

// These are separate concepts so that the compiler's message for a wrong call names the mistake.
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

/// Runs `kernel` once for each point of `range`, on the device of `where`. Pass one argument for
/// each of the kernel's parameters; a wrong count or element type does not compile. The call
/// acquires the tensors as the parameters say, enqueues the work, and releases them. An empty range
/// does nothing. If the device cannot run the kernel, the host runs it, and the trace and the
/// report say so.
///
/// Blocks as `acquire` does. It also blocks while CUDA or OpenCL compiles the kernel, which happens
/// at the first call on a device and again for a few kinds of shape and alignment. It blocks until
/// the work has ended if `where` is the host's default stream, or if the host runs the kernel in
/// place of the device.
///
/// Throws as `acquire` does. It also throws the following, and leaves the tensors as they were:
///
/// - `kInvalidShape` if the range or a view has the wrong rank, an interval ends before it starts,
///   or the range has more than 2^62 points.
/// - `kInvalidArgument` for an integer that its `Value` parameter cannot hold.
/// - `kCompile`, with the kernel's file and line, if the device's compiler refuses the body.
///
/// On `sim`, an index outside a view fails the stream with `kInvalidArgument`. No other backend
/// checks indices.
template <class Kernel, class... Arguments>
  requires detail::portable::Accepts<Kernel, Arguments...> &&
           (!detail::portable::HasASumMinimumOrMaximum<Kernel, Arguments...>)
void parallel_for(const Where& where, const Indices& range, Kernel /*kernel*/,
                  const Arguments&... arguments) {
  detail::portable::CallerOf<Kernel, Arguments...>::call(
      where, range, std::index_sequence_for<Arguments...>(), arguments...);
}

/// Like `parallel_for`, for a kernel with `Sum`, `Minimum` or `Maximum` parameters. The argument
/// for each of those is a tensor or view of one element, which the result replaces. The result
/// stays on the device until it is read elsewhere. The same call on the same device gives the same
/// bits each time.
///
/// For an empty range, a sum is zero, a minimum is the type's highest value, and a maximum is its
/// lowest. For floating-point types those two are infinities.
///
/// Blocks and throws as `parallel_for` does. Also throws `kInvalidShape` if the argument for a
/// result does not have exactly one element.
template <class Kernel, class... Arguments>
  requires detail::portable::Accepts<Kernel, Arguments...> &&
           detail::portable::HasASumMinimumOrMaximum<Kernel, Arguments...>
void parallel_reduce(const Where& where, const Indices& range, Kernel /*kernel*/,
                     const Arguments&... arguments) {
  detail::portable::CallerOf<Kernel, Arguments...>::call(
      where, range, std::index_sequence_for<Arguments...>(), arguments...);
}

}  // namespace ferry
