// The macros that define portable kernels, and the functions, structs and constants that they use.
//
// Each macro defines ordinary C++ for the host, and also records its own text, which Ferry
// translates for CUDA and OpenCL. docs/kernels.md says what a body may contain. Defining something
// neither blocks nor throws: a body that is not portable is found when it is first run on a device.
// Macros whose names start with `FERRY_DETAIL_` are private, and may change in any release.
#pragma once

#include <boost/preprocessor/cat.hpp>
#include <boost/preprocessor/seq/enum.hpp>
#include <boost/preprocessor/seq/transform.hpp>
#include <boost/preprocessor/tuple/elem.hpp>
#include <boost/preprocessor/tuple/size.hpp>
#include <boost/preprocessor/tuple/to_seq.hpp>

#include "ferry/kernels/host_loop.h"

/// Defines a kernel called `name`, to be passed to `parallel_for` or `parallel_reduce`. Use it at
/// namespace scope or inside a function:
///
/// ```cpp
/// FERRY_KERNEL(scale, (In(float, 2, x), Out(float, 2, y), Value(float, a)), (i, j),
///              { y(i, j) = a * x(i, j); });
/// ```
///
/// `parameters` is a list in parentheses of 1 to 64 of these:
///
/// | Parameter | The caller passes | The body gets |
/// | --- | --- | --- |
/// | `In(type, rank, x)` | A tensor or view to read | `x(i, j)` and `x.extent(axis)` |
/// | `Out(type, rank, x)` | A tensor or view to overwrite | As for `In`; write every element |
/// | `InOut(type, rank, x)` | A tensor or view to update | As for `In`, also writable |
/// | `Value(type, a)` | A number or a `FERRY_STRUCT` | A copy |
/// | `Sum(type, s)` | A tensor or view of one element | A variable: `s += x(i)` |
/// | `Minimum(type, s)` | A tensor or view of one element | A variable: `s = min(s, x(i))` |
/// | `Maximum(type, s)` | A tensor or view of one element | A variable: `s = max(s, x(i))` |
///
/// A rank is from 0 to 8. `indices` is a list in parentheses of one to four names, which the body
/// gets as `std::int64_t`. The last argument is the body, in braces. It runs once for each point of
/// the range, in any order and in parallel.
#define FERRY_KERNEL(name, parameters, indices, ...)           \
  FERRY_DETAIL_KERNEL(__COUNTER__, name, "()", (class = void), \
                      (::ferry::detail::portable::List<>), parameters, indices, __VA_ARGS__)

/// Like `FERRY_KERNEL`, for a kernel that is generic in its element types. `types` is a list of
/// type names in parentheses, which each call deduces from its tensors:
///
/// ```cpp
/// FERRY_GENERIC_KERNEL(twice, (T), (InOut(T, 1, x)), (i), { x(i) *= 2; });
/// ```
///
/// For tensors of `Half` or `BFloat16`, `T` is `float` in the body and in `Value(T, a)`.
#define FERRY_GENERIC_KERNEL(name, types, parameters, indices, ...)                           \
  FERRY_DETAIL_KERNEL(__COUNTER__, name, #types, (FERRY_DETAIL_EACH(CLASS, types)),           \
                      (::ferry::detail::portable::List<FERRY_DETAIL_OPEN types>), parameters, \
                      indices, __VA_ARGS__)

/// Defines a function that kernels, other such functions and host code can call. Use it at
/// namespace scope, before the kernels that call it. `result` must name a type, and cannot be
/// `auto`.
///
/// ```cpp
/// FERRY_FUNCTION(float, square, (float x), { return x * x; });
/// ```
#define FERRY_FUNCTION(result, name, parameters, ...) \
  FERRY_DETAIL_FUNCTION(__COUNTER__, result, name, parameters, __VA_ARGS__)

/// Like `FERRY_FUNCTION`, for a function template. `types` is a list of type names in parentheses.
/// A generic parameter is also the way to pass a kernel's view to a function:
///
/// ```cpp
/// FERRY_GENERIC_FUNCTION(T, square, (T), (T x), { return x * x; });
/// FERRY_GENERIC_FUNCTION(float, first, (View), (View u), { return u(0); });
/// ```
#define FERRY_GENERIC_FUNCTION(result, name, types, parameters, ...) \
  FERRY_DETAIL_GENERIC_FUNCTION(__COUNTER__, result, name, types, parameters, __VA_ARGS__)

/// Defines a plain struct that kernels can use for `Value` parameters, local variables and the
/// elements of tensors. Use it at namespace scope. OpenCL refuses member functions and default
/// member values.
///
/// ```cpp
/// FERRY_STRUCT(Point, { float x, y; });
/// ```
#define FERRY_STRUCT(name, ...) FERRY_DETAIL_STRUCT(__COUNTER__, name, __VA_ARGS__)

/// Defines a `constexpr` number that kernels can use, for example as the length of an array. Use it
/// at namespace scope.
///
/// ```cpp
/// FERRY_CONSTANT(int, kBins, 16);
/// ```
#define FERRY_CONSTANT(type, name, ...) FERRY_DETAIL_CONSTANT(__COUNTER__, type, name, __VA_ARGS__)

// The rest of this file is not for users.

namespace ferry::detail::portable {

/// The definitions of the including source file. It is `static` so that each file has its own.
[[maybe_unused]] static constinit Unit this_unit;

/// Stands for an argument while generic types are deduced.
template <class T>
struct Passed {};

/// Accepts any argument. A `Value` parameter has this type while generic types are deduced, so that
/// only tensors decide them.
struct Anything {
  template <class T>
  constexpr Anything(T /*unused*/) {}
};

template <class GenericList, class FormalList>
struct Signature {
  using Generics = GenericList;
  using Formals = FormalList;
};

/// The type of the object that `FERRY_KERNEL` defines. The three type arguments are lambdas:
/// `Describe` returns the kernel's text, `ItsDeduce` deduces its generic types from a call's
/// tensors, and `ItsBody` is the body as the host runs it.
template <Unit& kItsUnit, int kItsAxes, int kItsCount, class Describe, class ItsDeduce,
          class ItsBody>
struct Defined {
  static_assert(kItsAxes <= kMostRangeAxes, "a kernel has from one to four indices");
  using Deduce = ItsDeduce;
  using Body = ItsBody;
  static constexpr Unit* kUnit = &kItsUnit;
  static constexpr int kAxes = kItsAxes;
  static constexpr int kParameterCount = kItsCount;
  static constexpr Definition describe() { return Describe()(); }
};

template <Unit& kUnit, int kAxes, int kCount, class Describe, class Deduce, class Body>
constexpr Defined<kUnit, kAxes, kCount, Describe, Deduce, Body> define(Describe /*unused*/,
                                                                       Deduce /*unused*/,
                                                                       Body /*unused*/) {
  return {};
}

}  // namespace ferry::detail::portable

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declarations.
#define FERRY_DETAIL_NS ::ferry::detail::portable
#define FERRY_DETAIL_OPEN(...) __VA_ARGS__
#define FERRY_DETAIL_EACH(what, tuple) \
  BOOST_PP_SEQ_ENUM(BOOST_PP_SEQ_TRANSFORM(FERRY_DETAIL_##what, ~, BOOST_PP_TUPLE_TO_SEQ(tuple)))

#define FERRY_DETAIL_CLASS(step, data, name) class name
#define FERRY_DETAIL_INDEX(step, data, name) [[maybe_unused]] const ::std::int64_t name

// Each parameter expands to a tuple of three: its type in the lambda that deduces generic types,
// its `Formal`, and its declaration in the body. The `Formal` is wrapped in `decltype(...)`,
// because the preprocessor would otherwise split it at its commas.
#define FERRY_DETAIL_VIEW(role, type, rank, name) \
  (FERRY_DETAIL_NS::Passed<type>,                 \
   decltype(FERRY_DETAIL_NS::Formal<FERRY_DETAIL_NS::Role::role, type, rank>()), const auto& name)
#define FERRY_DETAIL_NUMBER(role, deduced, type, ...)                               \
  (deduced, decltype(FERRY_DETAIL_NS::Formal<FERRY_DETAIL_NS::Role::role, type>()), \
   FERRY_DETAIL_NS::Computed<type> __VA_ARGS__)
#define FERRY_DETAIL_RESULT(role, type, name) \
  FERRY_DETAIL_NUMBER(role, FERRY_DETAIL_NS::Passed<type>, type, &name)
#define FERRY_DETAIL_In(type, rank, name) FERRY_DETAIL_VIEW(kIn, type, rank, name)
#define FERRY_DETAIL_Out(type, rank, name) FERRY_DETAIL_VIEW(kOut, type, rank, name)
#define FERRY_DETAIL_InOut(type, rank, name) FERRY_DETAIL_VIEW(kInOut, type, rank, name)
#define FERRY_DETAIL_Value(type, name) \
  FERRY_DETAIL_NUMBER(kValue, FERRY_DETAIL_NS::Anything, type, name)
#define FERRY_DETAIL_Sum(type, name) FERRY_DETAIL_RESULT(kSum, type, name)
#define FERRY_DETAIL_Minimum(type, name) FERRY_DETAIL_RESULT(kMinimum, type, name)
#define FERRY_DETAIL_Maximum(type, name) FERRY_DETAIL_RESULT(kMaximum, type, name)
#define FERRY_DETAIL_DEDUCED(step, data, parameter) BOOST_PP_TUPLE_ELEM(0, FERRY_DETAIL_##parameter)
#define FERRY_DETAIL_FORMAL(step, data, parameter) BOOST_PP_TUPLE_ELEM(1, FERRY_DETAIL_##parameter)
#define FERRY_DETAIL_DECLARED(step, data, parameter) \
  [[maybe_unused]] BOOST_PP_TUPLE_ELEM(2, FERRY_DETAIL_##parameter)

#define FERRY_DETAIL_TEXT(kind, order, name, generics, parameters, result, ...)             \
  FERRY_DETAIL_NS::Definition::Kind::kind, name, generics, parameters, result, __VA_ARGS__, \
      __FILE__, __LINE__, order, &typeid(BOOST_PP_CAT(FerryScope, order)*)

#define FERRY_DETAIL_KERNEL(order, name, generics, head, list, parameters, indices, ...) \
  struct BOOST_PP_CAT(FerryScope, order);                                                \
  [[maybe_unused]] static constexpr auto name =                                          \
      FERRY_DETAIL_NS::define<FERRY_DETAIL_NS::this_unit, BOOST_PP_TUPLE_SIZE(indices),  \
                              BOOST_PP_TUPLE_SIZE(parameters)>(                          \
          [] {                                                                           \
            return FERRY_DETAIL_NS::Definition{FERRY_DETAIL_TEXT(                        \
                kKernel, order, #name, generics, #parameters, #indices, #__VA_ARGS__)};  \
          },                                                                             \
          []<FERRY_DETAIL_OPEN head>(FERRY_DETAIL_EACH(DEDUCED, parameters)) {           \
            return FERRY_DETAIL_NS::Signature<                                           \
                FERRY_DETAIL_OPEN list,                                                  \
                FERRY_DETAIL_NS::List<FERRY_DETAIL_EACH(FORMAL, parameters)>>();         \
          },                                                                             \
          []<FERRY_DETAIL_OPEN head>(                                                    \
              [[maybe_unused]] auto atomic_add, [[maybe_unused]] auto atomic_min,        \
              [[maybe_unused]] auto atomic_max, FERRY_DETAIL_EACH(DECLARED, parameters), \
              FERRY_DETAIL_EACH(INDEX, indices)) -> void {                               \
            using namespace FERRY_DETAIL_NS::language;                                   \
            __VA_ARGS__                                                                  \
          })

#define FERRY_DETAIL_DEFINE(order, ...)   \
  struct BOOST_PP_CAT(FerryScope, order); \
  static constexpr FERRY_DETAIL_NS::Definition BOOST_PP_CAT(kFerryDefinition, order) { __VA_ARGS__ }
#define FERRY_DETAIL_ENTRY(order)                                       \
  static const FERRY_DETAIL_NS::Entry BOOST_PP_CAT(kFerryEntry, order)( \
      FERRY_DETAIL_NS::this_unit, BOOST_PP_CAT(kFerryDefinition, order))
#define FERRY_DETAIL_INSTANCE(order, ...)                                                      \
  FERRY_DETAIL_NS::Instance<FERRY_DETAIL_NS::this_unit, BOOST_PP_CAT(kFerryDefinition, order), \
                            __VA_ARGS__>::kEntry

#define FERRY_DETAIL_FUNCTION(order, result, name, parameters, ...)                        \
  FERRY_DETAIL_DEFINE(order, FERRY_DETAIL_TEXT(kFunction, order, #name, "()", #parameters, \
                                               #result, #__VA_ARGS__));                    \
  [[maybe_unused]] static inline result name parameters {                                  \
    using namespace FERRY_DETAIL_NS::language;                                             \
    __VA_ARGS__                                                                            \
  }                                                                                        \
  FERRY_DETAIL_ENTRY(order)

// For a writable `Half` or `BFloat16` element, `y(i)` is a `NarrowElement`. The second template
// converts such arguments to `float`, so that the function's generic types are deduced as `float`.
#define FERRY_DETAIL_GENERIC_FUNCTION(order, result, name, types, parameters, ...)           \
  FERRY_DETAIL_DEFINE(order, FERRY_DETAIL_TEXT(kFunction, order, #name, #types, #parameters, \
                                               #result, #__VA_ARGS__));                      \
  template <FERRY_DETAIL_EACH(CLASS, types)>                                                 \
    requires(!FERRY_DETAIL_NS::kHasNarrowElement<FERRY_DETAIL_OPEN types>)                   \
  [[maybe_unused]] static inline result name parameters {                                    \
    static_cast<void>(&FERRY_DETAIL_INSTANCE(order, FERRY_DETAIL_OPEN types));               \
    using namespace FERRY_DETAIL_NS::language;                                               \
    __VA_ARGS__                                                                              \
  }                                                                                          \
  template <int = order, class... FerryTypes>                                                \
    requires(FERRY_DETAIL_NS::kHasNarrowElement<FerryTypes...> && order >= 0)                \
  [[maybe_unused]] static inline auto name(const FerryTypes&... values) {                    \
    return name(FERRY_DETAIL_NS::plain(values)...);                                          \
  }                                                                                          \
  FERRY_DETAIL_ENTRY(order)

#define FERRY_DETAIL_STRUCT(order, name, ...)                                                \
  struct name __VA_ARGS__;                                                                   \
  FERRY_DETAIL_DEFINE(order,                                                                 \
                      FERRY_DETAIL_TEXT(kStruct, order, #name, "()", "", "", #__VA_ARGS__)); \
  [[maybe_unused]] static constexpr auto* ferry_definition_of(name*) {                       \
    return &BOOST_PP_CAT(kFerryDefinition, order);                                           \
  }                                                                                          \
  [[maybe_unused]] static constexpr auto* BOOST_PP_CAT(kFerryEntry, order) =                 \
      &FERRY_DETAIL_INSTANCE(order, name)

#define FERRY_DETAIL_CONSTANT(order, type, name, ...)                                              \
  static constexpr type name = __VA_ARGS__;                                                        \
  static_assert(::std::is_arithmetic_v<type>, "a constant is a number");                           \
  FERRY_DETAIL_DEFINE(order, FERRY_DETAIL_TEXT(kConstant, order, #name, "()", "", "", ""), &name); \
  [[maybe_unused]] static constexpr auto* BOOST_PP_CAT(kFerryEntry, order) =                       \
      &FERRY_DETAIL_INSTANCE(order, type)
// NOLINTEND(bugprone-macro-parentheses)
