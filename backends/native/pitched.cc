// Copying boxes of host memory.
#include <algorithm>
#include <array>
#include <cstring>

#include "ferry/backends/native/cache_line.h"
#include "ferry/backends/native/cpu.h"
#include "ferry/backends/native/detail/box_shapes.h"

namespace ferry::native {
namespace {

using Axis = PitchedRegion::Axis;
using detail::part_of;

// Half of a small first-level cache.
constexpr std::size_t kTileBytes = std::size_t{16} << 10;
// An axis of at most this many steps is too short to be the inner loop.
constexpr std::size_t kShortAxis = 8;

// Three ways to move a row. For a thin row, a call of `memcpy` costs more than the move, and leaves
// the processor room for fewer cache misses at a time.

template <std::size_t kWidth>
struct OneMove {
  void operator()(const std::byte* from, std::byte* to) const { std::memcpy(to, from, kWidth); }
};

/// For widths from `kPart` to twice that: the first and last `kPart` bytes, which may overlap.
template <std::size_t kPart>
struct TwoMoves {
  void operator()(const std::byte* from, std::byte* to) const {
    std::memcpy(to, from, kPart);
    std::memcpy(to + width - kPart, from + width - kPart, kPart);
  }
  std::size_t width;
};

struct AnyWidth {
  void operator()(const std::byte* from, std::byte* to) const { std::memcpy(to, from, width); }
  std::size_t width;
};

template <class Move>
void copy_rows(const std::byte* from, std::byte* to, Axis rows, Move move) {
#pragma GCC unroll 4
  for (std::size_t row = 0; row < rows.count; ++row)
    move(from + row * rows.source_pitch, to + row * rows.target_pitch);
}

template <class Move>
void copy_planes(const std::byte* from, std::byte* to, Axis inner, Axis outer, Move move) {
  for (std::size_t i = 0; i < outer.count; ++i)
    copy_rows(from + i * outer.source_pitch, to + i * outer.target_pitch, inner, move);
}

/// Runs along the long axis, in stretches that stay in the cache until the short one is done.
template <class Move>
void copy_narrow(const std::byte* from, std::byte* to, Axis along, Axis across, Move move) {
  constexpr std::size_t kStretch = 128;
  for (std::size_t done = 0; done < along.count; done += kStretch) {
    copy_planes(from + done * along.source_pitch, to + done * along.target_pitch,
                {std::min(kStretch, along.count - done), along.source_pitch, along.target_pitch},
                across, move);
  }
}

/// Reads a tile in the source's order into a buffer, then writes it in the target's order. Copying
/// the tile directly would not do: rows that are a power of two apart evict each other.
template <class Move>
void transpose(const std::byte* source, std::byte* target, const PitchedRegion& box, Move move) {
  alignas(kCacheLine) std::array<std::byte, kTileBytes> buffer;
  const std::size_t width = box.width;
  std::size_t side = 128;
  while (side * side * width > kTileBytes) side /= 2;
  const std::size_t line = side * width;

  for (std::size_t plane = 0; plane < box.planes.count; plane += side) {
    const PitchedRegion band =
        part_of(box, &PitchedRegion::planes, plane, std::min(plane + side, box.planes.count));
    for (std::size_t row = 0; row < box.rows.count; row += side) {
      const auto [from, to, unused, rows, planes] =
          part_of(band, &PitchedRegion::rows, row, std::min(row + side, box.rows.count));
      const Axis rows_in{rows.count, rows.source_pitch, line};
      if (planes.source_pitch == width) {
        copy_rows(source + from, buffer.data(), rows_in, AnyWidth{planes.count * width});
      } else {
        copy_planes(source + from, buffer.data(), {planes.count, planes.source_pitch, width},
                    rows_in, move);
      }
      copy_planes(buffer.data(), target + to, {rows.count, line, rows.target_pitch},
                  {planes.count, width, planes.target_pitch}, move);
    }
  }
}

template <class Move>
void copy_box(const std::byte* source, std::byte* target, const PitchedRegion& box, Move move) {
  const std::byte* const from = source + box.source_offset;
  std::byte* const to = target + box.target_offset;
  if (box.planes.count > 1 && box.width <= 2 * kCacheLine) {
    if (box.rows.count <= kShortAxis) return copy_narrow(from, to, box.planes, box.rows, move);
    if (box.planes.source_pitch < box.rows.source_pitch) {
      if (box.planes.count <= kShortAxis) return copy_narrow(from, to, box.rows, box.planes, move);
      return transpose(source, target, box, move);
    }
  }
  copy_planes(from, to, box.rows, box.planes, move);
}

}  // namespace

void copy_pitched(const std::byte* source, std::byte* target, const PitchedRegion& box) {
  const PitchedRegion simple = detail::simplified(box);
  const std::size_t width = simple.width;
  const auto copy = [&](auto move) { copy_box(source, target, simple, move); };
  if (width == 1) return copy(OneMove<1>());
  if (width == 2) return copy(OneMove<2>());
  if (width == 3) return copy(OneMove<3>());
  if (width == 4) return copy(OneMove<4>());
  if (width < 8) return copy(TwoMoves<4>{width});
  if (width == 8) return copy(OneMove<8>());
  if (width < 16) return copy(TwoMoves<8>{width});
  if (width == 16) return copy(OneMove<16>());
  if (width <= 32) return copy(TwoMoves<16>{width});
  if (width <= 64) return copy(TwoMoves<32>{width});
  copy(AnyWidth{width});
}

}  // namespace ferry::native
