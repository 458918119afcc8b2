// Working out which copies can supply a set of bytes.
#pragma once

#include <optional>

#include "ferry/tensor/detail/state/cell_map.h"

namespace ferry::detail {

/// Bytes that are still to be found. Each copy in turn takes those that it has.
class Missing {
 public:
  /// `copies` is about how many will be asked, and `size` is the storage's.
  Missing(Pieces pieces, std::size_t copies, std::size_t size);

  bool empty() const noexcept { return bytes_ == 0; }
  /// Removes and returns the bytes whose cell in `cells` passes `test`. All of those lie in
  /// `extent`.
  Pieces take(const CellMap& cells, const Footprint& extent, CellMap::Test test);
  /// What has not been taken.
  Pieces rest() const;

 private:
  Pieces within(const Footprint& extent) const;

  Pieces list_;
  // With many copies, walking `list_` for each would take quadratic time. This map is then used
  // instead, and its cells that are not stale mark the missing bytes.
  std::optional<CellMap> map_;
  std::size_t size_;
  std::size_t bytes_;
};

}  // namespace ferry::detail
