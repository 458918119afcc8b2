#include "ferry/backends/cuda/detail/cuda_device.h"

#include "ferry/backends/cuda/detail/allocation.h"
#include "ferry/backends/cuda/detail/cuda_module.h"
#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/backends/cuda/detail/gates.h"
#include "ferry/backends/cuda/detail/nvtx.h"
#include "ferry/backends/cuda/detail/pitched.h"
#include "ferry/backends/cuda/detail/reservation.h"
#include "ferry/backends/cuda/detail/scatter.h"
#include "ferry/backends/native/cpu.h"

namespace ferry::cuda::detail {
namespace {

const Allocation& allocation_in(const boost::any& memory) {
  return Allocation::of(boost::any_cast<const Memory&>(memory));
}

std::span<std::byte> host_bytes(const boost::any& memory) {
  const auto& box = boost::any_cast<const ferry::native::FlatBox&>(memory);
  return {box.data(), box.size()};
}

CopySide device_side(const boost::any& memory) {
  const Allocation& allocation = allocation_in(memory);
  return {kMemoryDevice, allocation.address, allocation.size, allocation.context->handle()};
}

CopySide host_side(const boost::any& memory, const ContextState& context) {
  const std::span<std::byte> bytes = host_bytes(memory);
  return {kMemoryHost, address_of(bytes.data()), bytes.size(), context.handle()};
}

Submission submission_to(IStream& stream) { return Submission(static_cast<CudaStream&>(stream)); }

bool is_cuda(const IDevice& device) {
  return boost::typeindex::type_id_runtime(device) == boost::typeindex::type_id<CudaDevice>();
}

}  // namespace

Hardware hardware_of(const DeviceInfo& info) {
  return {"cuda",           info.ordinal, info.name, HardwareType::kGpu, info.multiprocessors,
          info.memory_bytes};
}

void require_supported(const DeviceInfo& info) {
  if (info.capability_major >= kOldestCapability) return;
  throw Error(ErrorCode::kNoDevice, "the card is too old: " + info.name + " is " + info.arch() +
                                        ", and Ferry needs sm_" +
                                        std::to_string(kOldestCapability) + "0");
}

CudaDevice& CudaDevice::of(const Device& device) {
  IDevice& backend = backend_of(device);
  if (!is_cuda(backend))
    throw Error(ErrorCode::kInvalidArgument, device.name() + " is not a CUDA device");
  return static_cast<CudaDevice&>(backend);
}

boost::any CudaDevice::alloc_memory(std::size_t bytes) { return Allocation::create(*this, bytes); }

std::unique_ptr<IStream> CudaDevice::create_stream() { return CudaStream::create(context_, 0); }

void CudaDevice::close() noexcept {
  finish_releases();
  context_->close();
}

SyncResult CudaDevice::sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                               std::span<const Region> regions, IStream& stream) {
  if (is_cuda(other)) {
    copy_on_device(source, target, regions, stream);
    return SyncResult::kEnqueued;
  }
  if (!ferry::native::is_host(other)) return SyncResult::kNoRoute;
  allocation_in(target).upload(host_bytes(source), regions, submission_to(stream).handle());
  return SyncResult::kEnqueued;
}

SyncResult CudaDevice::sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                                std::span<const Region> regions, IStream& stream) {
  // Between two CUDA devices, only `sync_in` has a route, so the copy runs on the target's stream.
  if (&other == this) return sync_in(target, other, source, regions, stream);
  if (!ferry::native::is_host(other)) return SyncResult::kNoRoute;
  allocation_in(source).download(host_bytes(target), regions, submission_to(stream).handle());
  return SyncResult::kEnqueued;
}

void CudaDevice::copy_on_device(const boost::any& source, const boost::any& target,
                                std::span<const Region> regions, IStream& stream) {
  const Allocation& from = allocation_in(source);
  const Allocation& to = allocation_in(target);
  check_regions(regions, from.size, to.size);
  const Current api(*context_);
  const bool local = from.context == to.context;
  const bool by_kernel = local && worth_scattering(regions);
  const Submission submission = submission_to(stream);
  Scatter scatter(*context_, submission.handle());
  int reachable = 0;
  if (regions.empty() && from.context->ordinal() != info_.ordinal &&
      api->cuDeviceCanAccessPeer(&reachable, info_.ordinal, from.context->ordinal()) == kSuccess &&
      reachable) {
    // An empty list is the core asking for the route, which it does once for each pair. If this
    // call fails, the driver copies through the host.
    api->cuCtxEnablePeerAccess(from.context->handle(), 0);
  }
  for (const Region& region : regions) {
    if (region.size == 0) continue;
    const Address to_address = to.address + region.target_offset;
    const Address from_address = from.address + region.source_offset;
    if (by_kernel && scatter.add(from_address, to_address, region.size)) continue;
    if (local) {
      context_->check(
          api->cuMemcpyDtoDAsync(to_address, from_address, region.size, submission.handle()),
          "cuMemcpyDtoDAsync");
    } else {
      context_->check(
          api->cuMemcpyPeerAsync(to_address, to.context->handle(), from_address,
                                 from.context->handle(), region.size, submission.handle()),
          "cuMemcpyPeerAsync");
    }
  }
  scatter.flush();
}

SyncResult CudaDevice::pitched_in(const boost::any& target, IDevice& other,
                                  const boost::any& source, std::span<const PitchedRegion> boxes,
                                  IStream& stream) {
  if (!is_cuda(other) && !ferry::native::is_host(other)) return SyncResult::kNoRoute;
  copy_boxes(*context_, is_cuda(other) ? device_side(source) : host_side(source, *context_),
             device_side(target), boxes, submission_to(stream).handle());
  return SyncResult::kEnqueued;
}

SyncResult CudaDevice::pitched_out(const boost::any& source, IDevice& other,
                                   const boost::any& target, std::span<const PitchedRegion> boxes,
                                   IStream& stream) {
  if (&other == this) return pitched_in(target, other, source, boxes, stream);
  if (!ferry::native::is_host(other)) return SyncResult::kNoRoute;
  copy_boxes(*context_, device_side(source), host_side(target, *context_), boxes,
             submission_to(stream).handle());
  return SyncResult::kEnqueued;
}

void* CudaDevice::address(const boost::any& memory) {
  return boost::any_cast<const Memory&>(memory).data();
}

boost::any CudaDevice::import_memory(void* address, std::size_t bytes) {
  return Allocation::refer_to(context_, address, bytes);
}

boost::any CudaDevice::reserve_memory(std::size_t bytes) {
  return Allocation::reserve(*this, bytes);
}

void CudaDevice::commit(const boost::any& memory) {
  if (const auto& reservation = allocation_in(memory).reservation) reservation->commit();
}

void CudaDevice::decommit(const boost::any& memory) noexcept {
  if (const auto& reservation = Allocation::of(*boost::any_cast<Memory>(&memory)).reservation)
    reservation->decommit();
}

std::shared_ptr<void> CudaDevice::pin(const std::shared_ptr<void>& pages, std::size_t bytes) {
  return detail::pin(info_.ordinal, pages, bytes);
}

std::unique_ptr<IModule> CudaDevice::compile(std::string_view source,
                                             const std::vector<std::string>& options) {
  return build_module(context_, info_, source, options);
}

void* CudaDevice::extension(const boost::typeindex::type_index& type) {
  if (type == boost::typeindex::type_id<IProfiler>()) return nvtx();
  return offer<IAddressing, IImporting, IPinning, ICompiler, IPitchedCopies, IReserving>(this,
                                                                                         type);
}

}  // namespace ferry::cuda::detail
