// What is known of one byte in one copy.
#pragma once

#include <cstdint>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// Where a byte's value came from, which decides what a failure of its write means.
enum class Content : std::uint8_t {
  kStale,    // It is not the newest value.
  kHeld,     // It was written here, or has arrived. If that write fails, so do its readers.
  kFetched,  // A transfer brings it. If that fails, the byte is stale, and the source still has it.
  kSaved,    // As `kFetched`, and the source's bytes survive until then even if it is evicted.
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
  /// Whether the byte is safe here, so that another copy of it may be freed.
  bool is_secure() const noexcept {
    return is_current() && (content != Content::kFetched || write.done());
  }

  bool operator==(const Cell&) const = default;

  Content content = Content::kStale;
  /// If true, no other copy has the byte, so a write here need not mark them stale. If false,
  /// another copy may or may not have it.
  bool exclusive = false;
  Stamp write = {};
  /// For `kSaved`, the work that made the value in the source. The transfer runs even if that work
  /// fails, so a reader must wait for both.
  Stamp producer = {};
  /// The last read on each stream since `write`. Each of those streams has already waited for
  /// `write`.
  Stamps reads = {};
};

}  // namespace ferry::detail
