// Compares a vendor's function type with Ferry's own declaration of it.
#pragma once

#include <type_traits>

namespace ferry::testing {

/// A vendor's type as Ferry declares it: enumerations are `int`. Specialise it for structs.
template <class T>
struct Plain {
  using type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <class T>
struct Plain<const T> {
  using type = const typename Plain<T>::type;
};
template <class T>
struct Plain<T*> {
  using type = typename Plain<T>::type*;
};
template <class Result, class... Parameters>
struct Plain<Result(Parameters...)> {
  using type = typename Plain<Result>::type(typename Plain<Parameters>::type...);
};

template <class Vendor, class Ours>
inline constexpr bool kSameAbi = std::is_same_v<typename Plain<Vendor>::type, Ours>;

}  // namespace ferry::testing
