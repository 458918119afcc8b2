#include "ferry/backends/opencl/detail/cl_device.h"

#include "ferry/backends/native/cpu.h"
#include "ferry/backends/opencl/detail/gates.h"
#include "ferry/backends/opencl/detail/program.h"
#include "ferry/backends/opencl/detail/rectangles.h"

namespace ferry::opencl::detail {
namespace {

using ferry::native::FlatBox;

/// `copy(from, to, region)` enqueues one region.
template <class Source, class Target, class Copy>
SyncResult copy_each(const boost::any& source, const boost::any& target,
                     std::span<const Region> regions, const char* call, Copy copy) {
  const auto& from = boost::any_cast<const Source&>(source);
  const auto& to = boost::any_cast<const Target&>(target);
  check_regions(regions, from.size(), to.size());
  for (const Region& region : regions) {
    if (region.size != 0) check(copy(from, to, region), call);
  }
  return SyncResult::kEnqueued;
}

}  // namespace

boost::any ClDevice::alloc_memory(std::size_t bytes) {
  if (bytes == 0) return Memory(nullptr, 0);
  const std::uint64_t largest = found_.hardware.largest_allocation;
  if (bytes > largest) {
    throw Error(ErrorCode::kOutOfMemory,
                "its largest allocation is " + std::to_string(largest) + " bytes");
  }
  _cl_mem* buffer = reuse_buffer(context_, bytes);
  while (!buffer) {
    try {
      buffer = new_buffer(bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || !release_kept_buffers(context_)) throw;
    }
  }
  const auto release = [bytes, context = context_, all = found_.hardware.memory_bytes](
                           _cl_mem* gone) { release_buffer({gone, bytes, context}, all); };
  return Memory({buffer, release}, bytes);
}

_cl_mem* ClDevice::new_buffer(std::size_t bytes) {
  _cl_mem* const buffer =
      create("clCreateBuffer", cl().clCreateBuffer, context_, kReadWrite, bytes, nullptr);
  if (found_.shares_host_memory) return buffer;

  // Drivers put allocation off until first use, when it is too late to make room.
  _cl_command_queue* const queue = Queue::handle_of(*chores_);
  int status =
      cl().clEnqueueMigrateMemObjects(queue, 1, &buffer, kContentUndefined, 0, nullptr, nullptr);
  if (status == 0) status = cl().clFinish(queue);
  if (status == 0) return buffer;
  release_buffer({buffer, 0}, found_.hardware.memory_bytes);  // It got no memory.
  throw error_from(status == kOutOfResources ? kAllocationFailed : status,
                   "clEnqueueMigrateMemObjects");
}

std::unique_ptr<IStream> ClDevice::create_stream() {
  return std::make_unique<Queue>(context_, found_);
}

SyncResult ClDevice::sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                             std::span<const Region> regions, IStream& stream) {
  _cl_command_queue* const queue = Queue::handle_of(stream);
  if (ferry::native::is_host(other)) {
    return copy_each<FlatBox, Memory>(
        source, target, regions, "clEnqueueWriteBuffer",
        [&](const FlatBox& from, const Memory& to, const Region& region) {
          return cl().clEnqueueWriteBuffer(queue, to.native(), 0, region.target_offset, region.size,
                                           from.data() + region.source_offset, 0, nullptr, nullptr);
        });
  }
  const auto* peer = dynamic_cast<const ClDevice*>(&other);
  if (!peer || peer->context_ != context_) return SyncResult::kNoRoute;
  return copy_each<Memory, Memory>(source, target, regions, "clEnqueueCopyBuffer",
                                   [&](const Memory& from, const Memory& to, const Region& region) {
                                     return cl().clEnqueueCopyBuffer(
                                         queue, from.native(), to.native(), region.source_offset,
                                         region.target_offset, region.size, 0, nullptr, nullptr);
                                   });
}

SyncResult ClDevice::sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                              std::span<const Region> regions, IStream& stream) {
  // Between two OpenCL devices, only `sync_in` has a route, so the copy runs on the target's
  // stream.
  if (&other == this) return sync_in(target, other, source, regions, stream);
  if (!ferry::native::is_host(other)) return SyncResult::kNoRoute;
  return copy_each<Memory, FlatBox>(
      source, target, regions, "clEnqueueReadBuffer",
      [&](const Memory& from, const FlatBox& to, const Region& region) {
        return cl().clEnqueueReadBuffer(Queue::handle_of(stream), from.native(), 0,
                                        region.source_offset, region.size,
                                        to.data() + region.target_offset, 0, nullptr, nullptr);
      });
}

SyncResult ClDevice::pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                                std::span<const PitchedRegion> boxes, IStream& stream) {
  const auto& to = boost::any_cast<const Memory&>(target);
  if (ferry::native::is_host(other)) {
    copy_boxes(boost::any_cast<const FlatBox&>(source), to, boxes, Queue::handle_of(stream));
    return SyncResult::kEnqueued;
  }
  const auto* peer = dynamic_cast<const ClDevice*>(&other);
  if (!peer || peer->context_ != context_) return SyncResult::kNoRoute;
  copy_boxes(boost::any_cast<const Memory&>(source), to, boxes, Queue::handle_of(stream));
  return SyncResult::kEnqueued;
}

SyncResult ClDevice::pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                                 std::span<const PitchedRegion> boxes, IStream& stream) {
  if (&other == this) return pitched_in(target, other, source, boxes, stream);
  if (!ferry::native::is_host(other)) return SyncResult::kNoRoute;
  copy_boxes(boost::any_cast<const Memory&>(source), boost::any_cast<const FlatBox&>(target), boxes,
             Queue::handle_of(stream));
  return SyncResult::kEnqueued;
}

// OpenCL has no call for this. NVIDIA's driver pins the memory behind a mapped buffer and leaves
// its contents alone, which the standard does not promise, so only its devices offer this.
std::shared_ptr<void> ClDevice::pin(const std::shared_ptr<void>& pages, std::size_t bytes) {
  int status = 0;
  _cl_mem* const raw = cl().clCreateBuffer(context_, kUseHostPointer, bytes, pages.get(), &status);
  if (status != 0) return nullptr;
  const std::shared_ptr<_cl_mem> buffer(
      raw, [pages, bytes, all = found_.hardware.memory_bytes](_cl_mem* gone) {
        // Pages with no owner may be freed as soon as this returns, so their pin cannot be kept.
        if (pages.use_count() != 0) return release_buffer({gone, bytes, nullptr, pages}, all);
        if (!is_forked_child()) cl().clReleaseMemObject(gone);
      });
  void* const mapped = cl().clEnqueueMapBuffer(Queue::handle_of(*chores_), raw, 1, kMapWithoutCopy,
                                               0, bytes, 0, nullptr, nullptr, &status);
  if (status != 0) return nullptr;
  return {mapped, [buffer, chores = chores_](void* address) {
            if (is_forked_child()) return;
            _cl_command_queue* const queue = Queue::handle_of(*chores);
            cl().clEnqueueUnmapMemObject(queue, buffer.get(), address, 0, nullptr, nullptr);
            cl().clFinish(queue);
          }};
}

std::unique_ptr<IModule> ClDevice::compile(std::string_view source,
                                           const std::vector<std::string>& options) {
  std::string flags = "-cl-kernel-arg-info";
  for (const std::string& option : options) flags += ' ' + option;
  return std::make_unique<Program>(Recipe{context_, found_.device, std::string(source), flags});
}

void* ClDevice::extension(const boost::typeindex::type_index& type) {
  return found_.is_nvidia ? offer<ICompiler, IPitchedCopies, IPinning>(this, type)
                          : offer<ICompiler, IPitchedCopies>(this, type);
}

}  // namespace ferry::opencl::detail
