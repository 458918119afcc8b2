// Device allocations, and pins on host memory.
#pragma once

#include <memory>
#include <optional>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/backends/cuda/memory.h"
#include "ferry/framework/backend.h"

namespace ferry::cuda::detail {

class CudaDevice;
class Reservation;

struct Allocation {
  /// Throws `kOutOfMemory`. Pass `owner` for a user's `cuda::Memory`, whose work the core does not
  /// track. The allocation then keeps the device alive, and waits for its own copies before it is
  /// freed.
  static Memory create(const CudaDevice& device, std::size_t bytes,
                       std::optional<Device> owner = {});
  /// As `IReserving::reserve_memory`.
  static Memory reserve(const CudaDevice& device, std::size_t bytes);
  static Memory refer_to(const std::shared_ptr<ContextState>& context, void* address,
                         std::size_t bytes);
  static const Allocation& of(const Memory& memory) noexcept { return *memory.allocation_; }

  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  /// Both check the bounds first.
  void upload(std::span<const std::byte> host, std::span<const Region> regions,
              CUstream_st* stream) const;
  void download(std::span<std::byte> host, std::span<const Region> regions,
                CUstream_st* stream) const;

  /// Makes the destructor wait for the stream's work so far, unless the core sees to that.
  void used_on(const Stream& stream) const;

  std::optional<Device> owner;
  mutable std::mutex mutex;
  mutable std::vector<Event> uses;
  std::shared_ptr<ContextState> context;
  Address address = 0;
  std::size_t size = 0;
  bool borrowed = false;
  /// If set, the reservation owns the memory, and this object frees nothing.
  std::shared_ptr<Reservation> reservation;
};

/// As `IPinning::pin`.
std::shared_ptr<void> pin(int ordinal, const std::shared_ptr<void>& pages, std::size_t bytes);

}  // namespace ferry::cuda::detail
