// What one rank must allocate, copy, send and receive for an access, as a value.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ferry/mpi/detail/moves.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::mpi::detail {

enum class Mode { kRead, kReadWrite, kWriteOnly };

/// A longer message travels in chunks, so that its buffers stay small and its count fits an `int`.
inline constexpr std::size_t kChunkBytes = std::size_t{16} << 20;

/// A *patch* is an ordinary tensor that holds a tile of the distributed one, packed. Patches are
/// named by small numbers.
struct Plan {
  /// Elements of one patch.
  struct Place {
    std::size_t patch;
    Selection elements;
  };
  struct Copy {
    Place from;
    Place to;
  };
  /// A message is a sequence of packed tiles. A `Packing` is one strided copy between a patch and
  /// one of those tiles.
  struct Packing {
    Place place;
    std::int64_t offset;  // Of the tile in the message, in elements.
    Shape shape;          // Of the tile.
    Selection elements;   // In the tile.
  };
  struct Message {
    int peer;
    std::int64_t size = 0;  // In elements.
    std::vector<Packing> packings = {};
  };
  /// The nth chunk of every message that has one.
  struct Round {
    std::vector<Message> sends;
    std::vector<Message> receives;
  };

  /// The number and shape of each patch to make first.
  std::vector<std::pair<std::size_t, Shape>> created;
  /// Between this rank's own patches.
  std::vector<Copy> copies;
  /// Cells of a new patch that get no value. They are zeroed, so that any view of it can be read.
  std::vector<Place> blanks;
  std::vector<Round> rounds;
  /// The patches to free afterwards.
  std::vector<std::size_t> dropped;
  /// Where the view that the access returns lies. Empty if this rank's share is.
  std::optional<Place> result;
  Shape result_shape;
};

/// The patches, by their numbers.
using PatchList = std::span<const ferry::AnyTensor>;

inline AnyView view_of(PatchList patches, const Plan::Place& place) {
  return select(patches[place.patch], place.elements);
}

}  // namespace ferry::mpi::detail
