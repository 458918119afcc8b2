// The extents of a row-major tensor.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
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

/// A step in elements for each axis. It allocates only above rank 4.
class FERRY_API Strides {
 public:
  // Every access makes one, so the values are left uninitialised until there are any.
  Strides() noexcept {}
  Strides(const Strides& other) { *this = other; }
  Strides(Strides&& other) noexcept { *this = std::move(other); }
  Strides& operator=(const Strides& other);
  Strides& operator=(Strides&& other) noexcept;
  ~Strides() = default;

  std::span<const std::int64_t> values() const noexcept {
    return {rank_ > kSmall ? spilled_.get() : small_, rank_};
  }
  std::span<std::int64_t> values() noexcept {
    return {rank_ > kSmall ? spilled_.get() : small_, rank_};
  }
  /// Returns room for `rank` values, which the caller must all set.
  std::span<std::int64_t> resize(std::size_t rank) {
    if (rank > kSmall) spill(rank);
    rank_ = rank;
    return values();
  }

 private:
  static constexpr std::size_t kSmall = 4;

  void spill(std::size_t rank);

  std::size_t rank_ = 0;
  std::unique_ptr<std::int64_t[]> spilled_;
  std::int64_t small_[kSmall];
};

class TensorBase;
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

  std::size_t rank() const noexcept { return rank_; }
  std::span<const std::int64_t> extents() const noexcept {
    return {rank_ > small_.size() ? spilled_.data() : small_.data(), rank_};
  }
  /// Throws `kInvalidShape` if there is no such axis.
  std::int64_t operator[](std::size_t axis) const;
  /// The number of elements.
  std::size_t size() const noexcept;

  /// The same with another first extent. Throws `kInvalidShape` at rank 0.
  Shape with_rows(std::int64_t rows) const;

  bool operator==(const Shape&) const = default;

 private:
  friend class detail::TensorBase;

  std::span<std::int64_t> make_room(std::size_t rank);
  void validate() const;

  std::array<std::int64_t, 6> small_{};
  std::size_t rank_ = 0;
  std::vector<std::int64_t> spilled_;
};

/// Such as "[1024, 256]".
FERRY_API std::string to_string(const Shape& shape);
FERRY_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace ferry
