// Freeing a copy without losing what it holds: to make room, or on request.
#pragma once

#include "ferry/tensor/detail/residency/frame.h"
#include "ferry/tensor/detail/residency/standing.h"

namespace ferry::detail {

/// Enqueues the save of a copy that `reserve` has claimed, ends that claim, and returns the copy's
/// block. Returns null if it turns out that the copy cannot be evicted. It waits only for too many
/// saves in flight, and for a transfer whose failure would leave the victim as the only copy of
/// some bytes.
std::unique_ptr<Block> evict(Copy& victim, ClaimId claim, const Requester& requester);

/// Evicts the idle copies on `device` that overlap `bytes` and have more memory than `bytes` need.
/// `request` is as in `Requester`.
void evict_around(Storage& storage, const Footprint& bytes, DeviceState& device,
                  std::uint64_t request);

/// Evicts the copy on `device` that suits `frame`, if there is one and it is idle.
void evict_frame(const Frame& frame, Storage& storage, DeviceState& device,
                 const Requester& requester);

/// Moves the idle copies that lie inside `larger` into it, and frees them. The caller's claim is
/// bound to `larger`.
void absorb_into(Copy& larger, const Requester& requester);

/// Implements `HandleBase::drop`.
void drop(Storage& storage, DeviceState& device, const CallSite& site);

}  // namespace ferry::detail
