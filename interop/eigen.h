// Eigen's matrices and vectors over host accesses, and tensors from Eigen's expressions.
//
// `matrix` and `vector` return an `Eigen::Map` of an access's memory, with no copy. The map is
// const if the access is a read, and is valid only while the access is open. Neither function
// blocks. Both throw `kInvalidArgument` unless the access is on the host.
#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "ferry/backends/native/host.h"
#include "ferry/framework/error.h"
#include "ferry/tensor/acquire.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::eigen {

namespace detail {

/// `Plain`, const if `T` is.
template <class T, class Plain>
using ConstLike = std::conditional_t<std::is_const_v<T>, const Plain, Plain>;

inline void require(const Shape& shape, std::size_t rank, std::size_t size) {
  if (shape.rank() == rank && shape.size() == size) return;
  throw Error(ErrorCode::kInvalidShape, "a map of rank " + std::to_string(rank) + " over " +
                                            std::to_string(size) + " elements cannot have shape " +
                                            to_string(shape));
}

template <class T>
T* host_data(const Access<T>& access, const ferry::detail::HandleBase& view) {
  const ferry::detail::Guard& guard = *ferry::detail::Guards::of(access);
  if (!guard.on_host) guard.throw_no_span();
  if (guard.is_on(view)) return access.data();
  throw Error(ErrorCode::kInvalidArgument, "the access was not opened on this view of " +
                                               to_string(view.shape()) +
                                               "; open one on the view itself");
}

}  // namespace detail

/// A dense row-major matrix over elements of `T`, which is const for a read.
template <class T>
using MatrixMap = Eigen::Map<detail::ConstLike<
    T, Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>>;
/// A dense column vector over elements of `T`, which is const for a read.
template <class T>
using VectorMap =
    Eigen::Map<detail::ConstLike<T, Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, 1>>>;

/// Maps a dense access on the host as a row-major matrix of `shape`. Does not block. Throws
/// `kInvalidShape` unless `shape` has rank 2 and as many elements as `access`, and
/// `kInvalidArgument` if the access is not on the host or not dense.
template <class T>
MatrixMap<T> matrix(const Access<T>& access, const Shape& shape) {
  detail::require(shape, 2, access.size());
  return {access.span().data(), shape[0], shape[1]};
}

/// Maps all the elements of a dense access on the host as one vector, whatever the tensor's shape.
/// Does not block. Throws `kInvalidArgument` if the access is not on the host or not dense.
template <class T>
VectorMap<T> vector(const Access<T>& access) {
  return {access.span().data(), static_cast<Eigen::Index>(access.size())};
}

/// A `MatrixMap` with a stride along each axis.
template <class T>
using StridedMatrixMap =
    Eigen::Map<detail::ConstLike<T, typename MatrixMap<std::remove_const_t<T>>::PlainObject>,
               Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;
/// A `VectorMap` with a stride between its elements.
template <class T>
using StridedVectorMap =
    Eigen::Map<detail::ConstLike<T, typename VectorMap<std::remove_const_t<T>>::PlainObject>,
               Eigen::Unaligned, Eigen::InnerStride<>>;

/// Maps an access on the host as a matrix with that access's strides. `access` must have been
/// opened on `view`. Eigen does not vectorise such a map, so prefer `matrix(access, shape)` for
/// dense data. Does not block. Throws `kInvalidShape` unless `view` has rank 2 and as many elements
/// as `access`, and `kInvalidArgument` if the access is not on the host or is to another view.
template <class T, ferry::detail::Tensor View>
StridedMatrixMap<T> matrix(const Access<T>& access, const View& view) {
  const Shape& shape = view.shape();
  detail::require(shape, 2, access.size());
  if (access.size() == 0) return {nullptr, shape[0], shape[1], {shape[1], 1}};
  return {
      detail::host_data(access, view), shape[0], shape[1], {access.stride(0), access.stride(1)}};
}

/// Like `matrix(access, view)`, but maps a vector. Throws `kInvalidShape` unless `view` has rank 1,
/// or is a matrix of one row or one column.
template <class T, ferry::detail::Tensor View>
StridedVectorMap<T> vector(const Access<T>& access, const View& view) {
  const Shape& shape = view.shape();
  const bool is_line = shape.rank() == 2 && (shape[0] == 1 || shape[1] == 1);
  detail::require(shape, is_line ? 2 : 1, access.size());
  const std::size_t axis = is_line && shape[0] == 1 ? 1 : 0;
  return {detail::host_data(access, view), static_cast<Eigen::Index>(access.size()),
          Eigen::InnerStride<>(access.size() > 1 ? access.stride(axis) : 1)};
}

///@{
/// Deleted, because a temporary access would end before the map was used.
template <class T>
void matrix(const Access<T>&&, const Shape&) = delete;
template <class T>
void vector(const Access<T>&&) = delete;
template <class T, ferry::detail::Tensor View>
void matrix(const Access<T>&&, const View&) = delete;
template <class T, ferry::detail::Tensor View>
void vector(const Access<T>&&, const View&) = delete;
///@}

/// Evaluates `expression` into a new tensor on the host. The tensor has rank 1 if the expression's
/// type is a vector, and otherwise rank 2. Blocks and throws as `write_only` does: making room on
/// the host can wait for a device, or fail with `kOutOfMemory`.
template <class Derived>
SharedTensor<typename Derived::Scalar> evaluate(const Eigen::DenseBase<Derived>& expression) {
  const Shape shape{expression.rows(), expression.cols()};
  SharedTensor<typename Derived::Scalar> result(shape);
  {
    const auto out = result.write_only(host());
    matrix(out, shape).noalias() = expression.derived().matrix();
  }
  if (Derived::IsVectorAtCompileTime) result.reshape({result.size()});
  return result;
}

}  // namespace ferry::eigen
