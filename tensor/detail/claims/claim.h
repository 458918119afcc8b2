// Who is using which bytes of a storage right now, and which uses exclude each other.
#pragma once

#include <atomic>
#include <cstdint>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/thread_id.h"
#include "ferry/tensor/detail/state/footprint.h"

namespace ferry::detail {

class Copy;
class DeviceState;

enum class Intent : std::uint8_t {
  kRead,       // A guard, or a prefetch.
  kReadWrite,  // A guard.
  kWriteOnly,  // A guard.
  kDiscard,
  kCopyOut,  // Reading from whichever copies have the bytes, for `clone` or `copy_from`.
  kFetch,    // Bringing one device up to date, under a wider claim of the same thread.
  kDrop,     // Saving and freeing one device's copy.
  kRetain,   // Keeping one copy's memory where it is.
};

enum class Ending : std::uint8_t {
  kPublish,  // The work was enqueued.
  kAbandon,  // Only a part of a write may have been enqueued.
  kCancel,   // No work was enqueued.
};

using Threads = boost::container::small_vector<ThreadId, 2>;

/// Who opened a claim. All claims of one `acquire` have the same `request`, and never conflict with
/// each other.
struct Claimant {
  /// The "thread" of a claim that was handed to another library. Such a claim may never end, so a
  /// conflicting request throws instead of waiting.
  static constexpr ThreadId kExported = UINT64_MAX;

  /// The calling thread, with a new and unique request number.
  static Claimant next() noexcept {
    // Each thread takes numbers in large batches, so that this needs no atomic operation.
    constexpr std::uint64_t kBatch = 1 << 20;
    static constinit std::atomic<std::uint64_t> batches{0};
    FERRY_THREAD_LOCAL std::uint64_t last = 0;
    if (last % kBatch == 0) last = ++batches * kBatch;
    return {this_thread_id(), ++last};
  }

  ThreadId thread = 0;
  std::uint64_t request = 0;
};

/// When a claim was first found in another request's way. It is valid only if `request` is the
/// claim's, so the hot path need not reset it when it reuses a slot.
struct Notice {
  std::uint64_t request = 0;
  Clock::time_point time = {};
};

struct Claim {
  bool writes() const noexcept {
    return intent == Intent::kReadWrite || intent == Intent::kWriteOnly ||
           intent == Intent::kDiscard;
  }
  bool is_this_threads() const noexcept { return by.thread == this_thread_id(); }
  bool covers_parts() const noexcept { return covers_parts_of == by.request; }
  /// Whether the claim queues behind waiting requests. A fetch does not, because it runs under a
  /// wider claim that has already had its turn.
  bool queues() const noexcept { return intent != Intent::kFetch; }
  /// When the claim was first found in another request's way. The first call sets that to `now`.
  Clock::time_point noticed(Clock::time_point now) const noexcept {
    if (notice.request != by.request) notice = {by.request, now};
    return notice.time;
  }

  Footprint bytes;
  Intent intent = Intent::kRead;
  /// The device of the work. It is only compared, never dereferenced.
  const DeviceState* device = nullptr;
  Claimant by = {};
  /// The copy that the claim is bound to, and keeps from being evicted. Null until it has one.
  Copy* copy = nullptr;
  mutable Notice notice = {};
  /// A graph that runs in parts first claims the bytes of all parts, only to keep other requests
  /// out. Such a claim has its own request number here. As with `notice`, a value left by an
  /// earlier claim in the slot does not match, so nothing resets it.
  mutable std::uint64_t covers_parts_of = 0;

  /// Whether this claim must wait for `open`, which overlaps it and belongs to another request.
  bool is_excluded_by(const Claim& open) const noexcept {
    const auto either = [&](Intent one) { return intent == one || open.intent == one; };
    const bool same_device = device == open.device;
    if (open.intent == Intent::kRetain) return intent == Intent::kDrop && same_device;
    // A fetch changes no cell until it is complete, so a fetch whose thread was lost in a fork can
    // be ignored.
    if (open.intent == Intent::kFetch && was_lost_in_fork(open.by.thread)) return false;
    if (either(Intent::kFetch)) {
      // A fetch runs under a wider claim that already keeps writers out. It conflicts only with
      // another fetch to the same device, and with another thread's drop, which could free its
      // source.
      if (intent == open.intent) return same_device;
      return either(Intent::kDrop) && by.thread != open.by.thread;
    }
    if (writes() || open.writes()) return true;
    return either(Intent::kDrop) &&
           (intent == open.intent || same_device || either(Intent::kCopyOut));
  }
};

}  // namespace ferry::detail
