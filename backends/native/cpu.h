// The native backend's device, which other backends recognise as the host.
#pragma once

#include "ferry/backends/native/flat_box.h"
#include "ferry/framework/extensions.h"

namespace ferry::native {

/// The host as a backend's device. Its memory type is `FlatBox`, and its streams are `HostStream`s.
/// It copies only within host memory: other backends do the copies to and from their devices.
class FERRY_API Cpu final : public IDevice {
 public:
  /// The processor's name, the cores that the caller may use, and the size of physical memory.
  Hardware hardware() const override;
  /// Returns a `FlatBox`. Throws `kOutOfMemory` if the system refuses. Does not block.
  boost::any alloc_memory(std::size_t bytes) override;
  /// Returns a `HostStream`. Does not block.
  std::unique_ptr<IStream> create_stream() override;
  ///@{
  /// Enqueues a copy if `other` is the host too, and otherwise returns `kNoRoute`. Throws
  /// `kInvalidArgument` for a region that is out of bounds. Blocks only on the host's default
  /// stream, which copies at once.
  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override;
  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override;
  ///@}
  /// Offers `IAddressing`, `IImporting`, `IPitchedCopies` and `IReserving`.
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  friend class Framework;  // There is one host.
  Cpu() = default;
};

/// Whether `device` is the host, so that its memory is `FlatBox`. Neither throws nor blocks.
inline bool is_host(const IDevice& device) {
  return boost::typeindex::type_id_runtime(device) == boost::typeindex::type_id<Cpu>();
}

/// Copies `box` between two blocks of host memory, on the calling thread. No byte may be both read
/// and written. It checks no bounds, so call `check_pitched` first. Throws no `Error`, and waits
/// for nothing.
FERRY_API void copy_pitched(const std::byte* source, std::byte* target, const PitchedRegion& box);

}  // namespace ferry::native
