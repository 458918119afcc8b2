// The host's memory type.
#pragma once

#include <boost/any.hpp>
#include <cstddef>
#include <memory>

#include "ferry/framework/api.h"

namespace ferry {

namespace detail {
class Pages;
}

namespace native {

/// A shared handle to uninitialised host memory.
class FERRY_API FlatBox {
 public:
  /// Memory that a `FlatBox` allocates starts at a multiple of this many bytes.
  static constexpr std::size_t kAlignment = 64;

  /// Allocates `bytes`, which the last copy of the handle frees. Throws `kOutOfMemory` if the
  /// system refuses. Does not block.
  explicit FlatBox(std::size_t bytes);

  /// Refers to memory that it does not own, at any alignment.
  FlatBox(std::byte* data, std::size_t bytes) noexcept : data_(data), size_(bytes) {}

  /// The first byte.
  std::byte* data() const noexcept { return data_; }
  /// The size in bytes.
  std::size_t size() const noexcept { return size_; }

 private:
  friend class detail::Pages;

  std::shared_ptr<detail::Pages> pages_;
  std::byte* data_ = nullptr;
  std::size_t size_;
};

}  // namespace native
}  // namespace ferry
