#include "ferry/backends/cuda/memory.h"

#include "ferry/backends/cuda/detail/allocation.h"
#include "ferry/backends/cuda/detail/cuda_device.h"
#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/backends/cuda/detail/host_memory.h"
#include "ferry/framework/capturing.h"

namespace ferry::cuda {
namespace {

using detail::Allocation;
using detail::CudaStream;
using detail::Current;

CudaStream& stream_for(const Stream& stream, const Memory& memory) {
  CudaStream& backend = CudaStream::of(stream);
  if (&backend.context() != Allocation::of(memory).context.get()) {
    throw Error(ErrorCode::kInvalidArgument, "the stream and the memory are in different contexts");
  }
  ferry::detail::refuse_if_captured(stream, "a copy of cuda::Memory");
  check_usable(stream);
  return backend;
}

/// Checks that the rows lie within `size` bytes.
detail::PitchedSide side_of(const Pitched& rows, const Pitched::Side& side, std::size_t size,
                            const char* name) {
  std::size_t end = 0;
  const std::size_t pitch = rows.height > 1 ? side.pitch : rows.width;
  if (pitch < rows.width || __builtin_mul_overflow(rows.height - 1, pitch, &end) ||
      __builtin_add_overflow(end, rows.width, &end) ||
      __builtin_add_overflow(end, side.offset, &end) || end > size) {
    throw Error(ErrorCode::kInvalidArgument,
                std::to_string(rows.height) + " rows of " + std::to_string(rows.width) +
                    " bytes, with pitch " + std::to_string(side.pitch) + " from offset " +
                    std::to_string(side.offset) + ", overlap or run past the " + name + " of " +
                    std::to_string(size) + " bytes");
  }
  return {.pitch = pitch};
}

detail::PitchedSide side_of(const Pitched& rows, const Pitched::Side& side, const Memory& memory,
                            const char* name) {
  detail::PitchedSide result = side_of(rows, side, memory.size(), name);
  result.memory_type = detail::kMemoryDevice;
  result.device = Allocation::of(memory).address + side.offset;
  return result;
}

detail::PitchedSide side_of(const Pitched& rows, const Pitched::Side& side,
                            std::span<const std::byte> host, const char* name) {
  detail::PitchedSide result = side_of(rows, side, host.size(), name);
  result.memory_type = detail::kMemoryHost;
  result.host = host.data() + side.offset;
  return result;
}

template <class Source, class Target>
void copy_rows(CudaStream& on, const Source& source, const Target& target, const Pitched& rows) {
  if (rows.width == 0 || rows.height == 0) return;
  const detail::PitchedCopy copy{side_of(rows, rows.source, source, "source"),
                                 side_of(rows, rows.target, target, "target"), rows.width,
                                 rows.height};
  const Current api(on.context());
  const detail::Submission submission(on);
  if (copy.source.host) {
    detail::HostMemory(on.context())
        .before_upload(detail::address_of(copy.source.host), on.handle());
  }
  on.context().check(api->cuMemcpy2DAsync(&copy, on.handle()), "cuMemcpy2DAsync");
}

}  // namespace

Memory::Memory(const Device& device, std::size_t bytes)
    : Memory(Allocation::create(detail::CudaDevice::of(device), bytes, device)) {}

void* Memory::data() const noexcept { return reinterpret_cast<void*>(allocation_->address); }

std::size_t Memory::size() const noexcept { return allocation_->size; }

void Memory::read(const Stream& stream, std::size_t offset, std::span<std::byte> target) const {
  read_async(stream, offset, target);
  stream.synchronize();
}

void Memory::write(const Stream& stream, std::size_t offset,
                   std::span<const std::byte> source) const {
  write_async(stream, offset, source);
  stream.synchronize();
}

void Memory::read_async(const Stream& stream, std::size_t offset,
                        std::span<std::byte> target) const {
  const Region region{offset, 0, target.size()};
  allocation_->download(target, {&region, 1},
                        detail::Submission(stream_for(stream, *this)).handle());
  allocation_->used_on(stream);
}

void Memory::write_async(const Stream& stream, std::size_t offset,
                         std::span<const std::byte> source) const {
  const Region region{0, offset, source.size()};
  allocation_->upload(source, {&region, 1}, detail::Submission(stream_for(stream, *this)).handle());
  allocation_->used_on(stream);
}

void copy_2d(const Stream& stream, std::span<const std::byte> source, const Memory& target,
             const Pitched& rows) {
  copy_rows(stream_for(stream, target), source, target, rows);
  Allocation::of(target).used_on(stream);
}

void copy_2d(const Stream& stream, const Memory& source, std::span<std::byte> target,
             const Pitched& rows) {
  copy_rows(stream_for(stream, source), source, std::span<const std::byte>(target), rows);
  Allocation::of(source).used_on(stream);
}

void copy_2d(const Stream& stream, const Memory& source, const Memory& target,
             const Pitched& rows) {
  stream_for(stream, source);
  copy_rows(stream_for(stream, target), source, target, rows);
  Allocation::of(source).used_on(stream);
  Allocation::of(target).used_on(stream);
}

}  // namespace ferry::cuda
