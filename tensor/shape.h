// `Shape` and `Interval`: the extents of a tensor, and a range of indices along one axis.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ferry/framework/api.h"

namespace ferry {

namespace detail {
/// Lets one braced list mix integer types.
struct Extent {
  template <std::integral Integer>
  constexpr Extent(Integer extent) noexcept : value(static_cast<std::int64_t>(extent)) {}
  std::int64_t value;
};

class TensorBase;
}  // namespace detail

/// The indices `[begin, end)` along one axis. `block` takes one for each axis.
struct Interval {
  /// Takes two integers of any types. `block` checks them.
  constexpr Interval(detail::Extent first, detail::Extent past_last) noexcept
      : begin(first.value), end(past_last.value) {}

  /// The first index.
  std::int64_t begin;
  /// One past the last index.
  std::int64_t end;
};

/// The extent of each axis of a tensor, for any number of axes. No member blocks.
class FERRY_API Shape {
 public:
  /// The shape of rank 0, which has one element.
  Shape() noexcept = default;
  ///@{
  /// A shape with these extents. A braced list may mix integer types. Throws `kInvalidShape` if an
  /// extent is negative, or if the extents other than zero multiply to more than 2^63 - 1.
  Shape(std::initializer_list<detail::Extent> extents);
  explicit Shape(std::span<const std::int64_t> extents);
  ///@}
  ///@{
  /// A shape is an ordinary value, which can be copied and moved.
  Shape(const Shape&) = default;
  Shape(Shape&& other) noexcept { *this = std::move(other); }
  Shape& operator=(const Shape&) = default;
  Shape& operator=(Shape&& other) noexcept {
    if (this == &other) return *this;
    small_ = other.small_;
    spilled_ = std::move(other.spilled_);
    rank_ = other.rank_;
    if (rank_ > small_.size()) other.rank_ = 0;
    return *this;
  }
  ~Shape() = default;
  ///@}

  /// The number of axes.
  std::size_t rank() const noexcept { return rank_; }
  /// The extent of each axis. The span refers to this object.
  std::span<const std::int64_t> extents() const noexcept {
    return {rank_ > small_.size() ? spilled_.data() : small_.data(), rank_};
  }
  /// The extent of `axis`. Throws `kInvalidShape` if there is no such axis.
  std::int64_t operator[](std::size_t axis) const;
  /// The number of elements, which is the product of the extents.
  std::size_t size() const noexcept;

  /// A copy whose first extent is `rows`. Throws `kInvalidShape` at rank 0, or if the constructor
  /// would refuse the result.
  Shape with_rows(std::int64_t rows) const;

  /// Whether the ranks and all extents are equal.
  bool operator==(const Shape&) const = default;

 private:
  friend class detail::TensorBase;

  std::span<std::int64_t> make_room(std::size_t rank);
  void validate() const;

  std::array<std::int64_t, 6> small_{};
  std::size_t rank_ = 0;
  std::vector<std::int64_t> spilled_;
};

/// Text such as "[1024, 256]". Does not block, and throws no `Error`.
FERRY_API std::string to_string(const Shape& shape);
/// Writes `to_string(shape)`.
FERRY_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace ferry
