// The list of strides that views and guards keep. Nothing here is public API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "ferry/framework/api.h"

namespace ferry::detail {

/// A stride in elements for each axis. It allocates only above rank 4.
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

}  // namespace ferry::detail
