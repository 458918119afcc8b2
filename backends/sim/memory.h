// The simulated device's memory type.
#pragma once

#include <boost/any.hpp>
#include <cstddef>
#include <memory>

#include "ferry/framework/api.h"

namespace ferry::sim {

/// A shared handle to a simulated device's memory, from `Access::memory`.
class FERRY_API Memory {
 public:
  /// The first byte. Only functions enqueued on a stream of the device should read or write it.
  std::byte* data() const noexcept { return data_.get(); }
  /// The size in bytes.
  std::size_t size() const noexcept { return size_; }

 private:
  friend class Heap;
  Memory(std::shared_ptr<std::byte> data, std::size_t size) : data_(std::move(data)), size_(size) {}

  std::shared_ptr<std::byte> data_;
  std::size_t size_;
};

}  // namespace ferry::sim
