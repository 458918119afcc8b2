// An OpenCL device as a Ferry device.
#pragma once

#include "ferry/backends/opencl/detail/found.h"
#include "ferry/backends/opencl/detail/queue.h"
#include "ferry/framework/extensions.h"

namespace ferry::opencl::detail {

class ClDevice final : public IDevice, public IPinning, public ICompiler, public IPitchedCopies {
 public:
  /// `context` lasts as long as the process.
  ClDevice(Found found, _cl_context* context)
      : found_(std::move(found)),
        context_(context),
        chores_(std::make_shared<Queue>(context, found_)) {}

  const Found& found() const noexcept { return found_; }
  _cl_context* context() const noexcept { return context_; }

  Hardware hardware() const override { return found_.hardware; }
  boost::any alloc_memory(std::size_t bytes) override;
  std::unique_ptr<IStream> create_stream() override;
  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override;
  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override;

  SyncResult pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                        std::span<const PitchedRegion> boxes, IStream& stream) override;
  SyncResult pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                         std::span<const PitchedRegion> boxes, IStream& stream) override;
  std::shared_ptr<void> pin(const std::shared_ptr<void>& pages, std::size_t bytes) override;
  std::unique_ptr<IModule> compile(std::string_view source,
                                   const std::vector<std::string>& options) override;
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  _cl_mem* new_buffer(std::size_t bytes);

  const Found found_;
  _cl_context* const context_;
  // For commands that wait for nothing.
  const std::shared_ptr<Queue> chores_;
};

}  // namespace ferry::opencl::detail
