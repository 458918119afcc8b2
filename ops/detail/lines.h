// Dense tensors seen as lines along one axis, and the work on them that is not a job.
#pragma once

#include "ferry/ferry.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::detail {

/// `axis`, which may count from the end, as an index from the start. Throws `kInvalidShape` if
/// `shape` has no such axis.
std::size_t axis_of(const char* operation, int axis, const Shape& shape);

/// `shape` as three extents: the product of those before `axis`, that of `axis`, and the product of
/// those after.
Shape as_lines(const Shape& shape, std::size_t axis);

/// `x` itself if it is dense and of this type, and otherwise a copy that is.
AnyTensor dense_as(const char* operation, const Stream& stream, const AnyView& x, DType dtype);

/// The most parts that `concatenate` joins in one pass.
inline constexpr std::size_t kMostParts = 16;

}  // namespace ferry::ops::detail

// The scans and scatters take tensors of rank 3 that are not empty, and work along the middle axis.
namespace ferry::ops {

namespace cpu {
/// `out` has the type of `x`, and is `x` itself or apart from it.
void scan(const Stream& stream, const AnyTensor& x, const AnyTensor& out);
/// Whether `scatter` can take 16-bit floats of this shape, given one line of indices.
bool scatters_narrow(const Shape& lines);
/// `indices` has the shape of `values`, or 1 for its first and last axes.
void scatter(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
             const AnyTensor& out);
}  // namespace cpu

namespace gpu {
/// Returns false, having changed nothing, if the device lacks a compiler or doubles.
bool try_scan(const Stream& stream, const AnyTensor& x, const AnyTensor& out);
void scatter(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
             const AnyTensor& out);
/// On CUDA, for values and an output of one 16-bit floating-point type. Returns false, having
/// changed nothing, if it lacks a compiler or room.
bool try_scatter_narrow(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
                        const AnyTensor& out);
}  // namespace gpu

// The last operand is the output. Each of its `rows` is made of one row from each other operand, in
// order. All operands are dense, of one type and not empty, and none overlaps the output.
namespace cpu {
void concatenate(const Stream& stream, std::span<const ferry::detail::Operand> uses,
                 std::size_t rows);
}
namespace gpu {
/// Returns false, having changed nothing, if the device lacks a compiler or the output has 2 GiB.
bool try_concatenate(const Stream& stream, std::span<const ferry::detail::Operand> uses,
                     std::size_t rows);
}  // namespace gpu

}  // namespace ferry::ops
