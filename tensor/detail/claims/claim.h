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
  kAbandon,  // Some of a write may have been.
  kCancel,   // Nothing was.
};

using Threads = boost::container::small_vector<ThreadId, 2>;

/// Who opened a claim. The claims of one `acquire` have one request, and do not exclude each other.
struct Claimant {
  /// The "thread" of a claim that was handed to another library. Nobody waits for one.
  static constexpr ThreadId kExported = UINT64_MAX;

  /// The calling thread, and a request that is never used again.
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

/// It counts only for the request that it names, so the hot path need not reset it.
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
  /// Whether it gives way to earlier requests. A fetch's wider claim has had its turn already.
  bool queues() const noexcept { return intent != Intent::kFetch; }
  /// When it was first found in somebody's way, which is `now` if it never was before.
  Clock::time_point noticed(Clock::time_point now) const noexcept {
    if (notice.request != by.request) notice = {by.request, now};
    return notice.time;
  }

  Footprint bytes;
  Intent intent = Intent::kRead;
  /// Where the work is. Only ever compared.
  const DeviceState* device = nullptr;
  Claimant by = {};
  /// The copy that it keeps from being evicted, once it has one.
  Copy* copy = nullptr;
  mutable Notice notice = {};
  /// A graph that runs in parts first claims all of their bytes, to keep other requests out. Such a
  /// claim does no work, and has its request here. As with `notice`, nothing resets it.
  mutable std::uint64_t covers_parts_of = 0;

  /// Whether this must wait for `open`, which is of another request and overlaps it.
  bool is_excluded_by(const Claim& open) const noexcept {
    const auto either = [&](Intent one) { return intent == one || open.intent == one; };
    const bool same_device = device == open.device;
    if (open.intent == Intent::kRetain) return intent == Intent::kDrop && same_device;
    // A fetch changes no cell until it is complete, so one that a fork cut short has left no trace.
    if (open.intent == Intent::kFetch && was_lost_in_fork(open.by.thread)) return false;
    if (either(Intent::kFetch)) {
      // Its thread's wider claim already keeps writers out. It needs its sources to stay.
      if (intent == open.intent) return same_device;
      return either(Intent::kDrop) && by.thread != open.by.thread;
    }
    if (writes() || open.writes()) return true;
    return either(Intent::kDrop) &&
           (intent == open.intent || same_device || either(Intent::kCopyOut));
  }
};

}  // namespace ferry::detail
