// What a view is inside a kernel's body on the host. Nothing here is for users.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "ferry/kernels/description.h"

namespace ferry::detail::portable {

// `widen` and `narrow` convert between `float` and the bits of a `Half` or `BFloat16`, with the
// same results as those types' members. They are inline and have no branches, so that a loop over
// such elements can be vectorised.

constexpr std::uint32_t choose(bool condition, std::uint32_t if_true, std::uint32_t if_false) {
  const std::uint32_t mask = 0U - condition;
  return (if_true & mask) | (if_false & ~mask);
}

template <Narrow T>
constexpr float widen(std::uint32_t bits) {
  if constexpr (std::is_same_v<T, BFloat16>) return std::bit_cast<float>(bits << 16);
  const auto size = static_cast<std::int32_t>(bits & 0x7FFF);
  const std::uint32_t normal = ((bits & 0x7FFF) << 13) + choose(size < 0x7C00, 112, 224) * 0x800000;
  const auto tiny = std::bit_cast<std::uint32_t>(static_cast<float>(size) * 0x1p-24F);
  return std::bit_cast<float>((bits & 0x8000) << 16 | choose(size < 0x400, tiny, normal));
}

template <Narrow T>
constexpr std::uint16_t narrow(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t size = bits & 0x7FFFFFFF;
  const auto below = [size](std::int32_t limit) { return static_cast<std::int32_t>(size) < limit; };
  const bool is_nan = !below(0x7F800001);
  if constexpr (std::is_same_v<T, BFloat16>) {
    return static_cast<std::uint16_t>(
        choose(is_nan, bits >> 16 | 0x40, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16));
  }
  const std::uint32_t normal = (size - 112 * 0x800000 + 0xFFF + (size >> 13 & 1)) >> 13;
  // The last place of a float near 0.5 is worth 2^-24, so this sum rounds to a subnormal half.
  const std::uint32_t tiny =
      std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3F000000;
  const std::uint32_t finite = choose(below(113 * 0x800000), tiny, normal);
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | choose(below(143 * 0x800000), finite,
                                                                   choose(is_nan, 0x7E00, 0x7C00)));
}

/// An element of 16 bits that can be written. `y(i) = x` stores to the view, but a copy that has a
/// name, as in `auto old = y(i)`, is a plain float: just as if `y(i)` were a `float&`.
template <Narrow T>
class NarrowElement {
 public:
  explicit NarrowElement(T& element) : bits_(&element.bits), value_(widen<T>(load(bits_))) {}
  NarrowElement(const NarrowElement&) = default;
  ~NarrowElement() = default;

  /// By value, so that `const float& r = y(i)` does not point into this temporary.
  operator float() const { return value_; }
  std::uint16_t* bits() && { return bits_; }

  // NOLINTBEGIN(bugprone-macro-parentheses,bugprone-unhandled-self-assignment)
  float operator=(float value) && { return *bits_ = narrow<T>(value), value; }
  float operator=(float value) & { return value_ = value; }
  float operator=(const NarrowElement& other) && { return take() = other.value_; }
  float operator=(const NarrowElement& other) & { return value_ = other.value_; }
#define FERRY_DETAIL_UPDATE(op)                                                               \
  float operator op##=(auto other)&& { return take() = static_cast<float>(value_ op other); } \
  float operator op##=(auto other)& { return value_ = static_cast<float>(value_ op other); }
  FERRY_DETAIL_UPDATE(+)
  FERRY_DETAIL_UPDATE(-)
  FERRY_DETAIL_UPDATE(*)
  FERRY_DETAIL_UPDATE(/)
#undef FERRY_DETAIL_UPDATE
  // NOLINTEND(bugprone-macro-parentheses,bugprone-unhandled-self-assignment)

 private:
  NarrowElement&& take() { return static_cast<NarrowElement&&>(*this); }

  /// Reads the element. An atomic function ignores the value, so an optimised build drops this
  /// load. An unoptimised build keeps it, and there it must be atomic, or ThreadSanitizer would
  /// report a race.
  static std::uint16_t load(const std::uint16_t* bits) {
#ifdef __OPTIMIZE__
    return *bits;
#else
    return __atomic_load_n(bits, __ATOMIC_RELAXED);
#endif
  }

  std::uint16_t* bits_;
  float value_;
};

template <class T>
inline constexpr bool kIsNarrowElement = false;
template <class T>
inline constexpr bool kIsNarrowElement<NarrowElement<T>> = true;

template <class... Types>
inline constexpr bool kHasNarrowElement = (kIsNarrowElement<Types> || ...);

/// `value` itself, or the float that it stands for.
template <class T>
constexpr auto plain(const T& value) {
  return std::conditional_t<kIsNarrowElement<T>, float, T>(value);
}

enum class Layout { kChecked, kStrided, kContiguous };

/// The `x` in a body's `x(i, j)`. `T` is const for a view that is only read.
template <class T, int kRank, Layout kLayout>
class Elements {
  using Stored = std::remove_const_t<T>;

 public:
  explicit Elements(const Bound& bound) : bound_(&bound), data_(static_cast<T*>(bound.data)) {
    for (int axis = 0; axis < kRank; ++axis) {
      strides_[axis] = bound.strides[axis];
      extents_[axis] = bound.extents[axis];
    }
  }

  static constexpr Type ferry_type() {
    Type type = type_of<Stored>();
    type.rank = kRank;
    type.writes = !std::is_const_v<T>;
    return type;
  }

  std::int64_t extent(int axis) const {
    if (kLayout == Layout::kChecked && (axis < 0 || axis >= kRank)) refuse_axis(*bound_, axis);
    return extents_[axis];
  }

  template <std::integral... Index>
  decltype(auto) operator()(Index... indices) const {
    static_assert(sizeof...(indices) == kRank, "a view takes one index for each of its axes");
    if constexpr (kLayout == Layout::kChecked) check(static_cast<std::int64_t>(indices)...);
    [[maybe_unused]] int axis = 0;
    std::int64_t offset = 0;
    ((offset += static_cast<std::int64_t>(indices) * stride(axis++)), ...);
    if constexpr (!Narrow<Stored>) {
      return data_[offset];
    } else if constexpr (std::is_const_v<T>) {
      return widen<Stored>(data_[offset].bits);
    } else {
      return NarrowElement<T>(data_[offset]);
    }
  }

 private:
  std::int64_t stride(int axis) const {
    return kLayout == Layout::kContiguous && axis == kRank - 1 ? 1 : strides_[axis];
  }

  template <class... Index>
  void check(Index... indices) const {
    const std::int64_t index[]{indices..., 0};
    for (int axis = 0; axis < kRank; ++axis) {
      if (index[axis] < 0 || index[axis] >= extents_[axis]) refuse_index(*bound_, index);
    }
  }

  const Bound* bound_;
  T* data_;
  std::int64_t strides_[kRank + 1]{};
  std::int64_t extents_[kRank + 1]{};
};

}  // namespace ferry::detail::portable
