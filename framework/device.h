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

/// Counters since the device was opened. A transfer counts when it is enqueued.
struct Stats {
  std::uint64_t bytes_in = 0;  // From other devices.
  std::uint64_t bytes_out = 0;
  std::uint64_t transfers_in = 0;  // Calls to the backend, each with any number of regions.
  std::uint64_t transfers_out = 0;
  std::uint64_t allocated_bytes = 0;  // Held by tensors now.
  std::uint64_t peak_bytes = 0;       // The most that `allocated_bytes` has been.
  std::uint64_t cached_bytes = 0;     // Freed by tensors and kept for reuse.
  std::uint64_t evicted_bytes = 0;    // Freed to make room.
};

/// Cheap to copy, and safe to use from any thread.
class FERRY_API Device : public detail::Handle<detail::DeviceState> {
 public:
  using Handle::Handle;

  const Hardware& hardware() const noexcept;
  /// Such as "cuda:0".
  const std::string& name() const noexcept;
  bool is_host() const noexcept;

  /// Made on first use, and made anew once a failure of it has been thrown.
  /// The host's is the calling thread.
  Stream default_stream() const;
  operator Stream() const { return default_stream(); }
  /// On the host, it runs on Ferry's pool of threads.
  Stream new_stream() const;

  /// Blocks until all of this device's streams are idle. Throws a stream's failure if nobody has
  /// been told of it yet.
  void synchronize() const;

  /// Compiles `source`, or finds it in the cache; CUDA also takes PTX, a cubin or a fatbin. Blocks.
  /// Throws `kCompile` with the compiler's log, or `kUnsupported` if the device has no compiler.
  Module compile(std::string_view source, const std::vector<std::string>& options = {}) const;

  /// What `make` gave for `key` on this device before, or else what it gives now. For libraries
  /// whose source is too slow to generate for each launch; start the key with the library's name.
  /// Blocks and throws as `make` does.
  Kernel cached_kernel(std::string_view key, const std::function<Kernel()>& make) const;

  /// This device's one `T`, as `Stream::attached` describes. It is destroyed as the device closes,
  /// after all work has ended. The device would never close if it held the device, one of its
  /// streams or kernels, or a tensor that has memory there.
  template <class T, class Make>
  T& attached(const Make& make) const {
    return *static_cast<T*>(
        find_attached(&detail::key_of_attached<T>, [&] { return std::shared_ptr<T>(make()); }));
  }

  /// The most that tensors and the pool may hold here; at first, whatever the device can give.
  /// To stay within it, copies that are not acquired are evicted, and a tensor that is used in
  /// slices gets memory only for those. Lowering it evicts at once, and blocks for that; what is
  /// acquired then goes when room is next needed.
  void set_memory_budget(std::uint64_t bytes) const;
  /// `UINT64_MAX` if none is set.
  std::uint64_t memory_budget() const noexcept;

  Stats stats() const;
  /// Gives the pool's cached blocks back to the system. Blocks until work on them has ended.
  void release_cached_memory() const;

 private:
  void* find_attached(const void* key, const std::function<std::shared_ptr<void>()>& make) const;
};

}  // namespace ferry
