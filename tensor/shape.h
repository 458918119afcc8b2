// The extents of a row-major tensor.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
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

/// A step in elements for each axis. It allocates only above rank 6.
class Strides {
 public:
  std::span<const std::int64_t> values() const noexcept {
    return spilled_.empty() ? std::span(small_.data(), small_rank_) : std::span(spilled_);
  }
  std::span<std::int64_t> values() noexcept {
    return spilled_.empty() ? std::span(small_.data(), small_rank_) : std::span(spilled_);
  }
  /// Returns room for `rank` values, which the caller must all set.
  std::span<std::int64_t> resize(std::size_t rank) {
    if (rank > small_.size()) {
      spilled_.resize(rank);
      return spilled_;
    }
    spilled_.clear();
    small_rank_ = rank;
    return {small_.data(), rank};
  }

 private:
  std::array<std::int64_t, 6> small_{};
  std::size_t small_rank_ = 0;
  std::vector<std::int64_t> spilled_;
};
}  // namespace detail

/// The indices [begin, end) along one axis.
struct Interval {
  constexpr Interval(detail::Extent first, detail::Extent past_last) noexcept
      : begin(first.value), end(past_last.value) {}

  std::int64_t begin;
  std::int64_t end;
};

/// Of any rank. Constructors throw `kInvalidShape` if an extent is negative, or the extents other
/// than zero multiply to more than 2^63 - 1.
class FERRY_API Shape {
 public:
  /// Rank 0: one element.
  Shape() noexcept = default;
  Shape(std::initializer_list<detail::Extent> extents);
  explicit Shape(std::span<const std::int64_t> extents);

  std::size_t rank() const noexcept { return extents().size(); }
  std::span<const std::int64_t> extents() const noexcept {
    return spilled_.empty() ? std::span(small_.data(), small_rank_) : std::span(spilled_);
  }
  /// Throws `kInvalidShape` if there is no such axis.
  std::int64_t operator[](std::size_t axis) const;
  /// The number of elements.
  std::size_t size() const noexcept;

  /// The same with another first extent. Throws `kInvalidShape` at rank 0.
  Shape with_rows(std::int64_t rows) const;

  bool operator==(const Shape&) const = default;

 private:
  std::span<std::int64_t> make_room(std::size_t rank);
  void validate() const;

  std::array<std::int64_t, 6> small_{};
  std::size_t small_rank_ = 0;
  std::vector<std::int64_t> spilled_;
};

/// Such as "[1024, 256]".
FERRY_API std::string to_string(const Shape& shape);
FERRY_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace ferry
