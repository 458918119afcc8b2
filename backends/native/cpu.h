// The native backend's device, which other backends recognise as the host.
#pragma once

#include "ferry/backends/native/flat_box.h"
#include "ferry/framework/extensions.h"

namespace ferry::native {

/// Its memory is `FlatBox` and its streams are worker threads. It knows no other backend.
class FERRY_API Cpu final : public IDevice {
 public:
  Hardware hardware() const override;
  boost::any alloc_memory(std::size_t bytes) override;
  std::unique_ptr<IStream> create_stream() override;
  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override;
  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override;
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  friend class Framework;  // There is one host.
  Cpu() = default;
};

/// Whether `device` is the host, so that its memory is `FlatBox`.
inline bool is_host(const IDevice& device) {
  return boost::typeindex::type_id_runtime(device) == boost::typeindex::type_id<Cpu>();
}

/// Copies a box between two blocks of host memory, in the calling thread. Checks no bounds.
/// No byte may be both read and written.
FERRY_API void copy_pitched(const std::byte* source, std::byte* target, const PitchedRegion& box);

}  // namespace ferry::native
