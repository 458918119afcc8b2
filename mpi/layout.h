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

/// A rectangular part of a tensor: a half-open interval of indices for each axis, as
/// `TensorView::block` takes them. Axes left out at the end are whole.
using Box = std::vector<Interval>;

/// Whether a halo includes its corners: the elements that lie outside a block along several axes at
/// once. A five-point stencil does not need them, and a nine-point stencil does.
enum class Corners {
  kIncluded,  ///< The corners are fetched with the rest of the halo.
  kLeftOut    ///< The view has room for the corners, but they hold no particular value.
};

/// Says which elements of a distributed tensor each rank accesses. A rank's *share* is a set of
/// indices along each axis, and has every combination of them: rows 0 and 2 with columns 4 and 5
/// make four elements. An access gives a view of the share's elements in the order of their
/// indices, without gaps, which here has the shape `{2, 2}`.
///
/// A layout is cheap to copy, and never changes. Use it only with tensors of the communicator that
/// it was made with. No member function communicates or blocks.
class FERRY_API Layout {
 public:
  ///@{
  /// Gives each rank one box. The boxes' extents along an axis differ by at most one. `grid` says
  /// how many ranks lie along each axis, and the ranks fill the grid in row-major order. Axes that
  /// `grid` leaves out at the end are not divided. With no `grid`, only the first axis is divided.
  ///
  /// Throws `kInvalidShape` if `grid` has more axes than `shape`, or its extents do not multiply to
  /// `ranks.size()`.
  static Layout blocks(const Communicator& ranks, const Shape& shape);
  static Layout blocks(const Communicator& ranks, const Shape& shape, const Shape& grid);
  ///@}

  /// Cuts the tensor into blocks of the shape `block`, and deals them out to the ranks in turn
  /// along each axis of `grid`, as ScaLAPACK does. Axes that `block` leaves out at the end are
  /// divided as by `blocks`.
  ///
  /// Throws `kInvalidShape` for a `grid` that `blocks` refuses, if `block` has more axes than
  /// `shape` or an extent of 0, or if an axis would be dealt out in more than 2^24 blocks.
  static Layout block_cyclic(const Communicator& ranks, const Shape& shape, const Shape& grid,
                             const Shape& block);

  /// Gives every rank the whole tensor. With several ranks, such a layout can only be read. Throws
  /// no `Error`.
  static Layout replicated(const Communicator& ranks, const Shape& shape);

  /// Gives `rank` the whole tensor, and the others nothing. Throws `kInvalidArgument` if there is
  /// no such rank.
  static Layout on_rank(const Communicator& ranks, const Shape& shape, int rank);

  /// Gives rank n the box `boxes[n]`. Every rank passes the same list. The boxes may be empty,
  /// overlap, and leave gaps.
  ///
  /// Throws `kInvalidArgument` unless there is one box for each rank, and `kInvalidShape` if a box
  /// does not lie within `shape`.
  static Layout boxes(const Communicator& ranks, const Shape& shape, const std::vector<Box>& boxes);

  ///@{
  /// Adds a halo to each share: the elements up to `halo` indices away, as far as the tensor's
  /// edge. Pass one width for all axes, or a width for each. An empty share stays empty. A halo
  /// with `Corners::kLeftOut` makes a layout that can only be read.
  ///
  /// Throws `kInvalidShape` if a width is negative, or a list does not have one for each axis.
  [[nodiscard]] Layout grown(std::int64_t halo, Corners corners = Corners::kIncluded) const;
  [[nodiscard]] Layout grown(std::initializer_list<std::int64_t> halo,
                             Corners corners = Corners::kIncluded) const {
    return grown(std::span(halo), corners);
  }
  [[nodiscard]] Layout grown(std::span<const std::int64_t> halo,
                             Corners corners = Corners::kIncluded) const;
  ///@}

  /// Cuts each share down to its elements in `box`. Throws `kInvalidShape` if `box` does not lie
  /// within `shape()`.
  [[nodiscard]] Layout within(const Box& box) const;

  /// The shape of the whole tensor.
  const Shape& shape() const noexcept { return shape_; }

  /// The smallest box around the share of `rank`, in the whole tensor's indices. The default is
  /// this process's rank. The box is the share itself, unless the layout is block-cyclic. Throws
  /// `kInvalidArgument` if there is no such rank.
  Box box(std::optional<int> rank = {}) const;

  /// The indices along `axis` of the share of `rank`, in increasing order. The default is this
  /// process's rank. Throws `kInvalidShape` if there is no such axis, and `kInvalidArgument` if
  /// there is no such rank.
  std::vector<Interval> indices(std::size_t axis, std::optional<int> rank = {}) const;

  /// Translates `box` from the whole tensor's indices to those of this rank's view, leaving out
  /// the elements that are not in its share. If the share is elements [10, 20) of a vector,
  /// `locate({{15, 30}})` is [5, 10). Throws `kInvalidShape` if `box` does not lie within
  /// `shape()`.
  Box locate(const Box& box) const;

 private:
  friend struct detail::Layouts;
  Layout(int rank, Shape shape, detail::Distribution distribution);

  int rank_;
  Shape shape_;
  std::shared_ptr<const detail::Distribution> distribution_;
};

}  // namespace ferry::mpi
