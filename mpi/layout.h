// Which elements of a distributed tensor each rank accesses.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#include "ferry/mpi/communicator.h"
#include "ferry/tensor/shape.h"

namespace ferry::mpi {

namespace detail {
class Distribution;
struct Layouts;
}  // namespace detail

/// An interval for each axis, as `block` takes them. Axes left out at the end are whole.
using Box = std::vector<Interval>;

/// Whether a halo includes the cells that lie off a block along several axes at once.
enum class Corners { kIncluded, kLeftOut };

/// A *share* for each rank: some indices along each axis, and all their combinations. An access
/// gives a view of those elements, packed in order.
///
/// It is a cheap value, for tensors of the communicator that it was made with. Nothing here
/// communicates or blocks. A shape, grid or box that does not fit is `kInvalidShape`, and a wrong
/// rank or number of ranks is `kInvalidArgument`.
class FERRY_API Layout {
 public:
  /// One box each, whose extents differ by at most one. `grid` says how many ranks lie along each
  /// axis, in row-major order. By default all lie along the first.
  static Layout blocks(const Communicator& ranks, const Shape& shape);
  static Layout blocks(const Communicator& ranks, const Shape& shape, const Shape& grid);
  /// Blocks of the shape `block` are dealt out in turn along each axis of `grid`, as in ScaLAPACK.
  /// An axis may have up to 2^24 of them.
  static Layout block_cyclic(const Communicator& ranks, const Shape& shape, const Shape& grid,
                             const Shape& block);
  /// All of it on every rank.
  static Layout replicated(const Communicator& ranks, const Shape& shape);
  /// All of it on one rank, and nothing on the others.
  static Layout on_rank(const Communicator& ranks, const Shape& shape, int rank);
  /// Every rank passes the boxes of all. They may be empty, overlap, and leave gaps.
  static Layout boxes(const Communicator& ranks, const Shape& shape, const std::vector<Box>& boxes);

  /// Each share with the elements up to `halo` away, as far as the tensor goes. An empty share
  /// stays empty. Corners that are left out are in the view, but hold no particular value, and such
  /// a layout can only be read.
  [[nodiscard]] Layout grown(std::int64_t halo, Corners corners = Corners::kIncluded) const;
  /// The same with a width for each axis.
  [[nodiscard]] Layout grown(std::initializer_list<std::int64_t> halo,
                             Corners corners = Corners::kIncluded) const {
    return grown(std::span(halo), corners);
  }
  [[nodiscard]] Layout grown(std::span<const std::int64_t> halo,
                             Corners corners = Corners::kIncluded) const;
  /// Each share cut down to `box`.
  [[nodiscard]] Layout within(const Box& box) const;

  const Shape& shape() const noexcept { return shape_; }
  /// The least box around the share. That is the share itself, unless the layout is block-cyclic.
  Box box(std::optional<int> rank = {}) const;
  /// The share's indices along one axis, in order.
  std::vector<Interval> indices(std::size_t axis, std::optional<int> rank = {}) const;
  /// Where those elements of `box` that this rank has lie in its view.
  Box locate(const Box& box) const;

 private:
  friend struct detail::Layouts;
  Layout(int rank, Shape shape, detail::Distribution distribution);

  int rank_;
  Shape shape_;
  std::shared_ptr<const detail::Distribution> distribution_;
};

}  // namespace ferry::mpi
