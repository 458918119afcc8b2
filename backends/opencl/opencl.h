// The OpenCL backend's own API. It needs none of OpenCL's headers.
#pragma once

#include <boost/any.hpp>
#include <cstddef>
#include <memory>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

// NOLINTBEGIN(bugprone-reserved-identifier): what OpenCL's handles point to
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_mem;
struct _cl_platform_id;
// NOLINTEND(bugprone-reserved-identifier)

namespace ferry::opencl {

namespace detail {
class ClDevice;
}

/// Gives the OpenCL handles of a `Device`. They are valid while this object lives. No member
/// blocks, and only the constructor throws.
class FERRY_API Context {
 public:
  /// Throws `kInvalidArgument` if `device` is not an OpenCL device.
  explicit Context(const Device& device);

  /// The device that the constructor was given.
  const Device& device() const noexcept { return device_; }
  /// The `cl_context`. A platform's devices share one if they share the host's memory.
  _cl_context* native() const;
  /// The `cl_device_id`.
  _cl_device_id* device_id() const;
  /// The `cl_platform_id`.
  _cl_platform_id* platform_id() const;
  /// Whether kernels may use `double`, which OpenCL leaves optional.
  bool has_doubles() const;

 private:
  Device device_;
};

/// A shared handle to an OpenCL buffer. A buffer has no address, so get this from `Access::memory`,
/// and the tensor's place in it from `Access::offset`.
class FERRY_API Memory {
 public:
  /// The `cl_mem`. Null if the size is zero.
  _cl_mem* native() const noexcept { return buffer_.get(); }
  /// The size in bytes.
  std::size_t size() const noexcept { return size_; }

 private:
  friend class detail::ClDevice;
  Memory(std::shared_ptr<_cl_mem> buffer, std::size_t size) noexcept
      : buffer_(std::move(buffer)), size_(size) {}

  std::shared_ptr<_cl_mem> buffer_;
  std::size_t size_;
};

/// The stream's in-order `cl_command_queue`, valid while a handle to the stream lives. Throws
/// `kInvalidArgument` for another backend's stream. Does not block.
FERRY_API _cl_command_queue* native(const Stream& stream);

/// The most threads that a block (work group) of `kernel` may have. Some drivers allow only 32, or
/// fewer. Throws `kInvalidArgument` for another backend's kernel. Does not block.
FERRY_API std::size_t largest_block(const Kernel& kernel);

}  // namespace ferry::opencl
