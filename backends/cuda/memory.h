// The CUDA backend's memory type.
#pragma once

#include <boost/any.hpp>
#include <cstddef>
#include <memory>

#include "ferry/framework/api.h"

namespace ferry::cuda {

namespace detail {
struct Allocation;
}

/// A shared handle to a plain device allocation.
class FERRY_API Memory {
 public:
  /// Null if the size is zero.
  void* data() const noexcept;
  std::size_t size() const noexcept;

 private:
  friend struct detail::Allocation;
  explicit Memory(std::shared_ptr<const detail::Allocation> allocation) noexcept
      : allocation_(std::move(allocation)) {}

  std::shared_ptr<const detail::Allocation> allocation_;
};

}  // namespace ferry::cuda
