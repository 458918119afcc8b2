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

/// A shared handle to a plain device allocation. Ferry does not track its contents.
///
/// `read`, `write`, their `_async` forms and `copy_2d` copy in the order of `stream`. They throw
/// `kInvalidArgument`, having enqueued nothing, if the copy would run out of bounds, the stream is
/// not in the memory's context, or this thread is capturing the stream into a `Graph`. They throw
/// the stream's failure if it refuses new work.
class FERRY_API Memory {
 public:
  /// Allocates `bytes` outside the device's pool and budget. Throws `kInvalidArgument` if `device`
  /// is not a CUDA device, and `kOutOfMemory` if there is no room. Before it gives up, it waits for
  /// any frees that Ferry has postponed.
  ///
  /// Destroying the last handle waits for the copies made with this header's functions, and then
  /// frees the memory, which can wait for all work on the card.
  Memory(const Device& device, std::size_t bytes);

  /// The device address. Null if the size is zero.
  void* data() const noexcept;
  /// The size in bytes.
  std::size_t size() const noexcept;

  /// Fills `target` with the bytes that start at `offset`. Blocks until the copy has ended.
  void read(const Stream& stream, std::size_t offset, std::span<std::byte> target) const;
  /// Copies `source` to the bytes that start at `offset`. Blocks until the copy has ended.
  void write(const Stream& stream, std::size_t offset, std::span<const std::byte> source) const;

  ///@{
  /// Like `read` and `write`, but these only enqueue the copy, so the host's bytes must last until
  /// the stream has finished it. Unless those bytes are pinned, the call may block until the
  /// stream's earlier work has ended.
  void read_async(const Stream& stream, std::size_t offset, std::span<std::byte> target) const;
  void write_async(const Stream& stream, std::size_t offset,
                   std::span<const std::byte> source) const;
  ///@}

 private:
  friend struct detail::Allocation;
  explicit Memory(std::shared_ptr<const detail::Allocation> allocation) noexcept
      : allocation_(std::move(allocation)) {}

  std::shared_ptr<const detail::Allocation> allocation_;
};

/// The shape of a `copy_2d`: `height` rows of `width` bytes.
struct Pitched {
  /// Where the rows lie in the source or the target.
  struct Side {
    std::size_t offset = 0;  ///< Where the first row starts, in bytes.
    std::size_t pitch = 0;   ///< Bytes from the start of one row to the start of the next.
  };

  std::size_t width = 0;   ///< The bytes in each row.
  std::size_t height = 0;  ///< The number of rows.
  Side source;             ///< Where the rows are read.
  Side target;             ///< Where the rows are written.
};

///@{
/// Enqueues a copy of `rows`: to the card, from the card, or within it. Throws as the copies of
/// `Memory` do, and `kInvalidArgument` if the rows overlap. Like `Memory::read_async`, it may block
/// if the host's bytes are not pinned.
FERRY_API void copy_2d(const Stream& stream, std::span<const std::byte> source,
                       const Memory& target, const Pitched& rows);
FERRY_API void copy_2d(const Stream& stream, const Memory& source, std::span<std::byte> target,
                       const Pitched& rows);
FERRY_API void copy_2d(const Stream& stream, const Memory& source, const Memory& target,
                       const Pitched& rows);
///@}

}  // namespace ferry::cuda
