// Who is using which bytes of a storage right now, and which uses exclude each other.
#pragma once

#include <cstdint>

#include "ferry/framework/detail/timeline.h"
#include "ferry/tensor/detail/range.h"

namespace ferry::detail {

struct Copy;

/// The first three are the values of `Mode`.
enum class Intent : std::uint8_t {
  kRead,
  kReadWrite,
  kWriteOnly,
  kFetch,   // Bringing one device up to date, on behalf of a reader or writer.
  kDrop,    // Saving and freeing one device's copy.
  kRetain,  // Keeping one copy's memory where it is.
  kNone,
};

enum class Ending : std::uint8_t {
  kPublish,  // The work was enqueued.
  kAbandon,  // Some of a write may have been.
  kCancel,   // Nothing was.
};

inline std::uint64_t this_thread() noexcept {
  static std::atomic<std::uint64_t> next{1};
  thread_local std::uint64_t id = 0;  // The system reuses its own ids.
  return id != 0 ? id : id = next++;
}

/// The "thread" of a claim that was handed to another library. Nobody waits for one.
inline constexpr std::uint64_t kExported = UINT64_MAX;

struct Claim {
  Range range;
  Intent intent = Intent::kNone;
  const DeviceState* device = nullptr;
  std::uint64_t thread = this_thread();
  Copy* copy = nullptr;

  bool writes() const noexcept {
    return intent == Intent::kReadWrite || intent == Intent::kWriteOnly;
  }

  bool conflicts_with(const Claim& other) const noexcept {
    if (other.intent == Intent::kNone || !range.overlaps(other.range)) return false;
    if (other.intent == Intent::kRetain) return intent == Intent::kDrop && device == other.device;
    if (intent == Intent::kFetch || other.intent == Intent::kFetch) {
      // A fetch runs under a wider claim of its thread, which already keeps writers out.
      if (intent == other.intent) return device == other.device;
      return (intent == Intent::kDrop || other.intent == Intent::kDrop) && thread != other.thread;
    }
    if (writes() || other.writes()) return true;
    if (intent == Intent::kDrop || other.intent == Intent::kDrop) {
      return intent == other.intent || device == other.device;
    }
    return false;
  }
};

}  // namespace ferry::detail
