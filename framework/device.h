// The handle to an open device.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"
#include "ferry/framework/hardware.h"
#include "ferry/framework/kernel.h"
#include "ferry/framework/stream.h"

namespace ferry {

/// A device's counters since it was opened. A transfer is counted when it is enqueued, and copies
/// within the device are not counted.
struct Stats {
  std::uint64_t bytes_in = 0;         ///< Bytes copied here from other devices.
  std::uint64_t bytes_out = 0;        ///< Bytes copied from here to other devices.
  std::uint64_t transfers_in = 0;     ///< Backend calls for `bytes_in`, of one or more regions.
  std::uint64_t transfers_out = 0;    ///< Backend calls for `bytes_out`.
  std::uint64_t allocated_bytes = 0;  ///< Bytes that tensors hold now.
  std::uint64_t peak_bytes = 0;       ///< The most that `allocated_bytes` has been.
  std::uint64_t cached_bytes = 0;     ///< Bytes that tensors have freed, kept for reuse.
  std::uint64_t evicted_bytes = 0;    ///< Bytes freed by eviction, to make room.
};

/// A handle to an open device, from `open` or `host`. Cheap to copy, and safe to use from any
/// thread. Two handles are equal if they refer to the same device.
class FERRY_API Device : public detail::Handle<detail::DeviceState> {
 public:
  using Handle::Handle;

  /// What the backend says about the device.
  const Hardware& hardware() const noexcept;
  /// The device's name, such as `cuda:0`.
  const std::string& name() const noexcept;
  /// Whether this is `host()`.
  bool is_host() const noexcept;

  /// The stream that is used where a `Device` is passed for a `Stream`. On the host it is the
  /// calling thread, so work runs at once.
  ///
  /// On other devices it is made on first use, and replaced once a failure of it has been thrown.
  /// Only then does this call block or throw, as `new_stream` does.
  Stream default_stream() const;
  /// The same as `default_stream()`.
  operator Stream() const { return default_stream(); }
  /// Makes a stream. On the host, its work runs on Ferry's pool of threads. Does not block, except
  /// that the CUDA driver sometimes waits for all work on the card. Throws `kDevice` if the backend
  /// cannot make a stream.
  Stream new_stream() const;

  /// Blocks until all work so far on this device's streams has ended. Throws a stream's failure if
  /// that has not been thrown before. Throws `kInvalidArgument` if this thread is capturing one of
  /// the streams into a `Graph`, and `kAccessConflict` in a function that one of them is running.
  void synchronize() const;

  /// Compiles `source`, or finds it in the cache. The language is the backend's: OpenCL C, or CUDA
  /// C++, PTX, a cubin or a fatbin. Blocks until the module is loaded.
  ///
  /// Throws `kCompile` with the compiler's log, `kUnsupported` if the device has no compiler, and
  /// `kInvalidArgument` for `options` given with PTX, a cubin or a fatbin.
  Module compile(std::string_view source, const std::vector<std::string>& options = {}) const;

  /// Returns the kernel that this device has cached under `key`. If there is none, calls `make` and
  /// caches the result. This is for libraries whose source takes too long to generate for each
  /// launch. Start the key with your library's name.
  ///
  /// Blocks and throws as `make` does. Throws `kInvalidArgument` if `make` returns another device's
  /// kernel.
  Kernel cached_kernel(std::string_view key, const std::function<Kernel()>& make) const;

  /// The one object of type `T` that is kept with this device. It is made, and the call blocks and
  /// throws, as `Stream::attached` describes.
  ///
  /// The object is destroyed as the device closes, after all work has ended. It must not hold the
  /// device, one of its streams or kernels, or a tensor that has memory there, or the device would
  /// never close.
  template <class T, class Make>
  T& attached(const Make& make) const {
    return *static_cast<T*>(
        find_attached(&detail::key_of_attached<T>, [&] { return std::shared_ptr<T>(make()); }));
  }

  /// Limits the memory that tensors and the pool's cache may hold on this device. At first there is
  /// no limit but the device's own. To stay within the budget, Ferry evicts copies that are not
  /// acquired, and gives a tensor that is used in slices memory only for those slices.
  ///
  /// Lowering the budget evicts at once, and blocks for that. Copies that are acquired stay until
  /// room is next needed. If the device stays over the budget because a copy could not be saved to
  /// the host, throws that error, such as `kOutOfMemory`; the new budget still applies.
  void set_memory_budget(std::uint64_t bytes) const;
  /// The budget in bytes, or `UINT64_MAX` if none is set.
  std::uint64_t memory_budget() const noexcept;

  /// The counters at this moment. Neither throws nor blocks.
  Stats stats() const;
  /// Gives the memory counted in `Stats::cached_bytes` back to the system. Blocks until the work
  /// that uses that memory has ended, and does not throw that work's failure. Throws
  /// `kAccessConflict` in a stream's function if it would have to wait for that same stream.
  void release_cached_memory() const;

 private:
  void* find_attached(const void* key, const std::function<std::shared_ptr<void>()>& make) const;
};

}  // namespace ferry
