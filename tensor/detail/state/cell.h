// What is known of one byte in one copy.
#pragma once

#include <cstdint>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// Where a byte's value came from, which decides what a failure of its write means.
enum class Content : std::uint8_t {
  kStale,    // It is not the newest value.
  kHeld,     // It was written here, or has arrived. If the write fails, so does whoever reads it.
  kFetched,  // A transfer brings it. If that fails, the byte is stale, and the source still has it.
  kSaved,    // The same, and the source keeps its bytes until then even if it is evicted.
};

struct Cell {
  /// Whether it has the newest value, or will have once `write` is done.
  bool is_current() const noexcept {
    return content == Content::kHeld || (content != Content::kStale && !write.failed());
  }
  /// Whether it came by a transfer that is not known to have ended.
  bool is_arriving() const noexcept {
    return content != Content::kHeld && is_current() && !write.done();
  }
  /// Whether another copy of the byte may be freed on the strength of this one.
  bool is_secure() const noexcept {
    return is_current() && (content != Content::kFetched || write.done());
  }

  bool operator==(const Cell&) const = default;

  Content content = Content::kStale;
  /// No other copy has it, so a write here need not look at them. False says nothing.
  bool exclusive = false;
  Stamp write = {};
  /// For `kSaved`, the work that made the value in the source. The transfer runs even if that work
  /// fails, so a reader must wait for both.
  Stamp producer = {};
  /// The last read on each stream since `write`. Such a stream has waited for `write`.
  Stamps reads = {};
};

}  // namespace ferry::detail
