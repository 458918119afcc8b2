// The CUDA backend's memory type, and copies that bypass tensors.
#pragma once

#include <boost/any.hpp>
#include <cstddef>
#include <memory>
#include <span>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry::cuda {

namespace detail {
struct Allocation;
}

/// A shared handle to a plain device allocation. Nothing tracks its contents.
///
/// Copies run in the order of `stream`. They throw `kInvalidArgument`, having enqueued nothing, if
/// they would run out of bounds or the stream is not in the memory's context.
class FERRY_API Memory {
 public:
  /// Outside the pool. The last handle waits for the copies made here, then frees it, which can
  /// wait for all work on the card. Throws `kOutOfMemory`.
  Memory(const Device& device, std::size_t bytes);

  /// Null if the size is zero.
  void* data() const noexcept;
  std::size_t size() const noexcept;

  /// These block until the copy has ended.
  void read(const Stream& stream, std::size_t offset, std::span<std::byte> target) const;
  void write(const Stream& stream, std::size_t offset, std::span<const std::byte> source) const;

  /// The host's bytes must last until the stream has passed the copy. Unless they are pinned, these
  /// may block until the stream's earlier work has ended.
  void read_async(const Stream& stream, std::size_t offset, std::span<std::byte> target) const;
  void write_async(const Stream& stream, std::size_t offset,
                   std::span<const std::byte> source) const;

 private:
  friend struct detail::Allocation;
  explicit Memory(std::shared_ptr<const detail::Allocation> allocation) noexcept
      : allocation_(std::move(allocation)) {}

  std::shared_ptr<const detail::Allocation> allocation_;
};

/// `height` rows of `width` bytes. On each side they start `pitch` bytes apart, from `offset`.
struct Pitched {
  struct Side {
    std::size_t offset = 0;
    std::size_t pitch = 0;
  };

  std::size_t width = 0;
  std::size_t height = 0;
  Side source;
  Side target;
};

/// Checked as `Memory::read_async` is, and like it may block for host bytes that are not pinned.
FERRY_API void copy_2d(const Stream& stream, std::span<const std::byte> source,
                       const Memory& target, const Pitched& rows);
FERRY_API void copy_2d(const Stream& stream, const Memory& source, std::span<std::byte> target,
                       const Pitched& rows);
FERRY_API void copy_2d(const Stream& stream, const Memory& source, const Memory& target,
                       const Pitched& rows);

}  // namespace ferry::cuda
