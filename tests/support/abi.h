// Compares a vendor's types with Ferry's own declarations of them.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

/// Expects two structs to have these fields at one offset, and of one size.
#define FERRY_EXPECT_SAME_FIELD(Ours, our_field, Theirs, their_field)                         \
  EXPECT_EQ(                                                                                  \
      std::pair(offsetof(Ours, our_field), sizeof(decltype(std::declval<Ours>().our_field))), \
      std::pair(offsetof(Theirs, their_field),                                                \
                sizeof(decltype(std::declval<Theirs>().their_field))))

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
