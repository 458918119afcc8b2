// What a sequence of steps does to each byte of one storage.
#pragma once

#include "ferry/tensor/access.h"
#include "ferry/tensor/detail/state/cell_map.h"

namespace ferry::detail {

class Usage {
 public:
  explicit Usage(std::size_t size) : whole_(Range{0, size}), cells_(size) {}

  void note(const Footprint& bytes, Mode mode);

  bool writes_any(const Footprint& bytes) const;
  bool uses_any(const Footprint& bytes) const;
  /// The bytes that one access in `mode` would stand for. Bytes that are written before they are
  /// read are `kWriteOnly`.
  Pieces pieces(Mode mode) const;

 private:
  Footprint whole_;
  // A cell is held if its first use reads it, and exclusive if any use writes it.
  CellMap cells_;
};

}  // namespace ferry::detail
