#include "ferry/backends/cuda/detail/allocation.h"

#include <array>

#include "ferry/backends/cuda/detail/cuda_device.h"
#include "ferry/backends/cuda/detail/gates.h"
#include "ferry/backends/cuda/detail/host_memory.h"
#include "ferry/backends/cuda/detail/reservation.h"
#include "ferry/backends/cuda/detail/scatter.h"

namespace ferry::cuda::detail {
namespace {

/// Keeps the pages until the driver has let go of them.
struct Pin {
  void unpin() const noexcept {
    try {
      if (!ContextState::was_reset(context, id)) Current(context)->cuMemHostUnregister(pages.get());
    } catch (...) {  // Ignored: the driver has shut down.
    }
  }

  CUctx_st* context;
  std::uint64_t id;
  std::shared_ptr<void> pages;
};

bool has_ended(const Event& event, bool wait) noexcept {
  try {
    if (wait) event.synchronize();
    return event.query();
  } catch (...) {
    return true;
  }
}

}  // namespace

Memory Allocation::create(const CudaDevice& device, std::size_t bytes,
                          std::optional<Device> owner) {
  const std::shared_ptr<ContextState>& context = device.context();
  context->check_alive();
  if (bytes > device.info().memory_bytes) {
    throw Error(ErrorCode::kOutOfMemory,
                "the card has only " + std::to_string(device.info().memory_bytes) + " bytes");
  }
  auto allocation = std::make_shared<Allocation>();
  if (bytes != 0) {
    const Current api(*context);
    Result result = api->cuMemAlloc(&allocation->address, bytes);
    if (result == kOutOfMemory && finish_releases()) {
      result = api->cuMemAlloc(&allocation->address, bytes);
    }
    context->check(result, "cuMemAlloc");
  }
  allocation->owner = std::move(owner);
  allocation->context = context;
  allocation->size = bytes;
  return Memory(std::move(allocation));
}

Memory Allocation::reserve(const CudaDevice& device, std::size_t bytes) {
  device.context()->check_alive();
  auto allocation = std::make_shared<Allocation>();
  allocation->reservation = Reservation::create(device.context(), bytes);
  if (!allocation->reservation) return create(device, bytes);
  allocation->context = device.context();
  allocation->address = allocation->reservation->address();
  allocation->size = bytes;
  return Memory(std::move(allocation));
}

Memory Allocation::refer_to(const std::shared_ptr<ContextState>& context, void* address,
                            std::size_t bytes) {
  for (const Address end : {address_of(address), address_of(address) + bytes - 1}) {
    std::array attributes{kPointerMemoryType, kPointerOrdinal};
    unsigned type = 0;
    int ordinal = -1;
    std::array<void*, 2> answers{&type, &ordinal};
    context->check(
        Current(*context)->cuPointerGetAttributes(2, attributes.data(), answers.data(), end),
        "cuPointerGetAttributes");
    if (type != kMemoryDevice || ordinal != context->ordinal()) {
      throw Error(ErrorCode::kInvalidArgument,
                  "it is not memory of this card, or not all of it is");
    }
  }
  auto allocation = std::make_shared<Allocation>();
  allocation->borrowed = true;
  allocation->context = context;
  allocation->address = address_of(address);
  allocation->size = bytes;
  return Memory(std::move(allocation));
}

Allocation::~Allocation() {
  if (!context || address == 0 || borrowed || reservation) return;
  for (const Event& use : uses) has_ended(use, true);
  release_soon([context = context, address = address] {
    context->clean_up([&](const Driver& api) { api.cuMemFree(address); });
  });
}

void Allocation::used_on(const Stream& stream) const {
  if (!owner) return;
  const Event event = stream.record();
  const std::lock_guard lock(mutex);
  if (uses.size() == uses.capacity()) {
    std::erase_if(uses, [](const Event& use) { return has_ended(use, false); });
    uses.reserve(2 * uses.size());
  }
  uses.push_back(event);
}

void Allocation::upload(std::span<const std::byte> host, std::span<const Region> regions,
                        CUstream_st* stream) const {
  check_regions(regions, host.size(), size);
  const Current api(*context);
  const bool by_kernel = worth_scattering(regions);
  HostMemory memory(*context);
  Scatter scatter(*context, stream);
  for (const Region& region : regions) {
    if (region.size == 0) continue;
    const std::byte* const from = &host[region.source_offset];
    const Address to = address + region.target_offset;
    if (by_kernel) {
      const std::optional<Address> view = memory.device_view(address_of(from), region.size);
      if (view && scatter.add(*view, to, region.size)) continue;
    }
    memory.before_upload(address_of(from), stream);
    context->check(api->cuMemcpyHtoDAsync(to, from, region.size, stream), "cuMemcpyHtoDAsync");
  }
  scatter.flush();
}

void Allocation::download(std::span<std::byte> host, std::span<const Region> regions,
                          CUstream_st* stream) const {
  check_regions(regions, size, host.size());
  const Current api(*context);
  const bool by_kernel = worth_scattering(regions);
  HostMemory memory(*context);
  Scatter scatter(*context, stream);
  for (const Region& region : regions) {
    if (region.size == 0) continue;
    const Address from = address + region.source_offset;
    std::byte* const to = &host[region.target_offset];
    if (by_kernel) {
      const std::optional<Address> view = memory.device_view(address_of(to), region.size);
      if (view && scatter.add(from, *view, region.size)) continue;
    }
    context->check(api->cuMemcpyDtoHAsync(to, from, region.size, stream), "cuMemcpyDtoHAsync");
  }
  scatter.flush();
}

std::shared_ptr<void> pin(int ordinal, const std::shared_ptr<void>& pages, std::size_t bytes) {
  // A pin ends with its context, and only the primary one is sure to outlast it.
  CUctx_st* const primary = ContextState::primary(ordinal);
  const Pin pin{primary, ContextState::id_of(primary), pages};
  const Result result =
      Current(pin.context)
          ->cuMemHostRegister(pages.get(), bytes, kRegisterPortable | kRegisterMapped);
  if (result != kSuccess) return nullptr;
  return {pages.get(), [pin](void*) {
            if (pin.pages.use_count() != 0) return release_soon([pin] { pin.unpin(); });
            if (!forked()) run_ungated([&pin] { pin.unpin(); });
          }};
}

}  // namespace ferry::cuda::detail
