// Waiting for other threads' claims, unless that would deadlock.
#pragma once

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// Blocks until, for a moment, no claim is in the way of `claim`. Throws `kAccessConflict` if one
/// is this thread's own, or belongs to a thread that is waiting, in the end, for this one.
void wait_until_clear(Storage& storage, const Claim& claim);

/// Call after a claim ends on a storage with waiters, without its lock.
void wake_waiters() noexcept;

}  // namespace ferry::detail
