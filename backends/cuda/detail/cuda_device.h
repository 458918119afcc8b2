// A CUDA context as a Ferry device.
#pragma once

#include <memory>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/backends/cuda/device_info.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

Hardware hardware_of(const DeviceInfo& info);
/// Throws `kNoDevice` if the card is too old.
void require_supported(const DeviceInfo& info);

class CudaDevice final : public IDevice,
                         public IAddressing,
                         public IPinning,
                         public ICompiler,
                         public IImporting,
                         public IPitchedCopies,
                         public IReserving {
 public:
  CudaDevice(DeviceInfo info, CUctx_st* handle, ContextState::Kind kind)
      : info_(std::move(info)),
        context_(std::make_shared<ContextState>(handle, info_.ordinal, kind)) {}

  /// Throws `kInvalidArgument` if `device` is another backend's.
  static CudaDevice& of(const Device& device);

  const DeviceInfo& info() const noexcept { return info_; }
  const std::shared_ptr<ContextState>& context() const noexcept { return context_; }

  Hardware hardware() const override { return hardware_of(info_); }
  boost::any alloc_memory(std::size_t bytes) override;
  std::unique_ptr<IStream> create_stream() override;
  void close() noexcept override;
  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override;
  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override;

  SyncResult pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                        std::span<const PitchedRegion> boxes, IStream& stream) override;
  SyncResult pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                         std::span<const PitchedRegion> boxes, IStream& stream) override;
  void* address(const boost::any& memory) override;
  boost::any import_memory(void* address, std::size_t bytes) override;
  boost::any reserve_memory(std::size_t bytes) override;
  void commit(const boost::any& memory) override;
  void decommit(const boost::any& memory) noexcept override;
  const void* pin_domain() const override { return &usable_driver; }
  std::shared_ptr<void> pin(const std::shared_ptr<void>& pages, std::size_t bytes) override;
  std::unique_ptr<IModule> compile(std::string_view source,
                                   const std::vector<std::string>& options) override;
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  void copy_on_device(const boost::any& source, const boost::any& target,
                      std::span<const Region> regions, IStream& stream);

  const DeviceInfo info_;
  const std::shared_ptr<ContextState> context_;
};

}  // namespace ferry::cuda::detail
