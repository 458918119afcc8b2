// The layout in memory that captured work counts on.
#pragma once

#include <memory>

#include "ferry/tensor/detail/residency/copy_table.h"

namespace ferry::detail {

/// A captured kernel has its operands' strides and alignment built in, and a captured function has
/// their addresses too. A frame says which copies of a storage provide the same again.
struct Frame {
  /// A frame that is not exact starts at a multiple of this, as blocks do.
  static constexpr std::size_t kAlignment = Pool::kGranule;

  bool accepts(const Footprint& other) const {
    return is_exact ? other == extent
                    : other.is_contiguous() && other.offset() % kAlignment == 0 &&
                          other.hull().contains(extent.hull());
  }
  /// A departed copy is still in its table, but has no block and so is not accepted.
  bool accepts(const Copy& copy) const {
    return copy.has_memory() && accepts(copy.extent) && (!anchor || copy.block->anchor == anchor);
  }

  /// A copy on `device` that this frame accepts and that accesses may use, or null.
  Copy* find_in(const CopyTable& copies, const DeviceState& device) const {
    Copy* found = copies.find(device, extent);
    if (!found || accepts(*found)) return found;
    found = nullptr;
    copies.visit(Range{extent.offset(), extent.offset() + 1}, [&](Copy& copy) {
      if (copy.device.get() == &device && copy.takes_accesses() && accepts(copy)) found = &copy;
    });
    return found;
  }

  bool operator==(const Frame&) const = default;

  Footprint extent;
  /// If true, a copy must have exactly this extent. If false, the extent is contiguous, and any
  /// aligned contiguous copy that contains it will do.
  bool is_exact = false;
  /// Where the copy's block must lie, if that is fixed. The frame is then exact.
  std::shared_ptr<Anchor> anchor = nullptr;
};

/// An anchor that some graph may still hold for a storage.
struct KnownAnchor {
  std::uint64_t device;  // The `DeviceState::id`.
  Footprint extent;
  std::weak_ptr<Anchor> anchor;
};

}  // namespace ferry::detail
