// What the macros of define.h record about a kernel, so that it can be compiled for a device later.
// Nothing here is for users.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <typeinfo>

#include "ferry/framework/api.h"
#include "ferry/tensor/half.h"

namespace ferry::detail::portable {

inline constexpr int kMostRangeAxes = 4;
inline constexpr int kMostViewAxes = 8;

/// The text of one macro call, after the preprocessor has expanded the user's own macros in it.
struct Definition {
  enum class Kind { kKernel, kFunction, kStruct, kConstant };

  Kind kind;
  const char* name;
  const char* generics;    // "(T, U)", or "()".
  const char* parameters;  // With their parentheses.
  const char* result;      // A function's result type, or a kernel's indices.
  const char* body;
  const char* file;
  int line;
  int order;  // From `__COUNTER__`, so it rises through a source file.
  /// The type of a pointer to a class declared beside the definition. Its name gives the namespace.
  const std::type_info* scope;
  const void* value = nullptr;  // The address of a constant's value.
};

/// A number, a struct from `FERRY_STRUCT`, or a view of either.
struct Type {
  static constexpr int kNoView = -1;

  DType dtype;
  std::size_t alignment = 1;
  const Definition* record = nullptr;
  int rank = kNoView;
  bool writes = false;
};

template <class T>
concept Narrow = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <class T>
concept Number = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || Narrow<T>;

/// What a body calculates with, for elements of type `T`.
template <class T>
using Computed = std::conditional_t<Narrow<T>, float, T>;

template <class T>
constexpr Type type_of() {
  if constexpr (Number<T>) {
    return {dtype_of<T>, alignof(T)};
  } else if constexpr (requires { T::ferry_type(); }) {
    return T::ferry_type();
  } else {
    static_assert(
        requires(T* pointer) { ferry_definition_of(pointer); },
        "a kernel's types are numbers, and structs from FERRY_STRUCT");
    return {{DType::Kind::kOpaque, sizeof(T)},
            alignof(T),
            ferry_definition_of(static_cast<T*>(nullptr))};
  }
}

struct Entry;

/// The functions, structs and constants of one translation unit.
struct Unit {
  std::atomic<const Entry*> last{nullptr};
};

/// Adds a definition to its unit when the program starts. A generic function has one entry with no
/// types, and one more for each set of types that the host's compiler has instantiated it with.
/// That is how a device learns of them, since OpenCL C has no templates.
struct FERRY_API Entry {
  Entry(Unit& unit, const Definition& added, std::span<const Type> its_types = {}) noexcept;

  const Definition& definition;
  std::span<const Type> types;
  const Entry* next = nullptr;
};

template <Unit& kUnit, const Definition& kDefinition, class... Types>
struct Instance {
  static constexpr Type kTypes[]{type_of<Types>()...};
  static inline const Entry kEntry{kUnit, kDefinition, kTypes};
};

/// How values are combined, by a reduction or an atomic function.
enum class Fold : std::uint8_t { kSum, kMinimum, kMaximum };

enum class Role : std::uint8_t { kIn, kOut, kInOut, kValue, kSum, kMinimum, kMaximum };

constexpr bool is_view(Role role) {
  return role == Role::kIn || role == Role::kOut || role == Role::kInOut;
}
constexpr bool is_result(Role role) { return !is_view(role) && role != Role::kValue; }
constexpr Fold fold_of(Role result) {
  return result == Role::kSum       ? Fold::kSum
         : result == Role::kMinimum ? Fold::kMinimum
                                    : Fold::kMaximum;
}

struct Parameter {
  Role role;
  Type type;
};

/// The indices [begin, end) along each axis of a range.
struct Box {
  std::int64_t begin[kMostRangeAxes];
  std::int64_t end[kMostRangeAxes];
};

struct Site;

/// One argument of a call, in the form that the host's loops take.
struct Bound {
  void* data;  // A view's first element, a value, or where a loop leaves its part of a result.
  std::int64_t strides[kMostViewAxes];
  std::int64_t extents[kMostViewAxes];
  const Site* site;
  std::size_t parameter;
};

using HostLoop = void (*)(const Bound* arguments, const Box& box);

struct Call;
struct Program;

/// A kernel with its generic types filled in. There is one static `Site` for each set of types that
/// the kernel is called with.
struct Site {
  Definition definition;
  const Unit* unit;
  std::span<const Type> generics;
  std::span<const Parameter> parameters;
  int axes;
  HostLoop checked;     // Throws for an index outside a view.
  HostLoop strided;     // For any strides, and any overlap.
  HostLoop contiguous;  // Where each view's last stride is 1, and `!Call::may_alias()`.
  HostLoop alone;       // `contiguous` with atomics as plain updates. Null if the body has none.
  mutable std::atomic<Program*> program{nullptr};  // Made at the first call.
};

[[noreturn]] FERRY_API void refuse_index(const Bound& view, const std::int64_t* index);
[[noreturn]] FERRY_API void refuse_axis(const Bound& view, int axis);
[[noreturn]] FERRY_API void refuse_value(const Site& site, std::size_t parameter);

}  // namespace ferry::detail::portable
