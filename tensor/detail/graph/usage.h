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
  /// The bytes on which the whole sequence acts as a single access in `mode` would. Bytes that are
  /// written before they are read count as `kWriteOnly`.
  Pieces pieces(Mode mode) const;

 private:
  Footprint whole_;
  // The cells are used as two flags: `kHeld` means that the first use reads the byte, and
  // `exclusive` that some use writes it.
  CellMap cells_;
};

}  // namespace ferry::detail
