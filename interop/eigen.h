// Eigen's matrices and vectors over host accesses, and tensors from Eigen's expressions.
//
// A map is const for a read, and valid while the access lives. Making one throws `kInvalidArgument`
// unless the access is on the host, or `kInvalidShape`. A function that is given no view makes a
// dense map, and also throws `kInvalidArgument` for an access to a view that is not dense.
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

template <class T>
using MatrixMap = Eigen::Map<detail::ConstLike<
    T, Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>>;
template <class T>
using VectorMap =
    Eigen::Map<detail::ConstLike<T, Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, 1>>>;

template <class T>
MatrixMap<T> matrix(const Access<T>& access, const Shape& shape) {
  detail::require(shape, 2, access.size());
  return {access.span().data(), shape[0], shape[1]};
}

/// All the elements, whatever the shape.
template <class T>
VectorMap<T> vector(const Access<T>& access) {
  return {access.span().data(), static_cast<Eigen::Index>(access.size())};
}

template <class T>
using StridedMatrixMap =
    Eigen::Map<detail::ConstLike<T, typename MatrixMap<std::remove_const_t<T>>::PlainObject>,
               Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;
template <class T>
using StridedVectorMap =
    Eigen::Map<detail::ConstLike<T, typename VectorMap<std::remove_const_t<T>>::PlainObject>,
               Eigen::Unaligned, Eigen::InnerStride<>>;

/// A map with the strides of `access`, which was opened on `view`, of rank 2. Eigen does not
/// vectorise such a map, so prefer the dense one for a tensor.
template <class T, ferry::detail::Tensor View>
StridedMatrixMap<T> matrix(const Access<T>& access, const View& view) {
  const Shape& shape = view.shape();
  detail::require(shape, 2, access.size());
  if (access.size() == 0) return {nullptr, shape[0], shape[1], {shape[1], 1}};
  return {
      detail::host_data(access, view), shape[0], shape[1], {access.stride(0), access.stride(1)}};
}

/// The same for a view of rank 1, or for one row or column of a matrix.
template <class T, ferry::detail::Tensor View>
StridedVectorMap<T> vector(const Access<T>& access, const View& view) {
  const Shape& shape = view.shape();
  const bool is_line = shape.rank() == 2 && (shape[0] == 1 || shape[1] == 1);
  detail::require(shape, is_line ? 2 : 1, access.size());
  const std::size_t axis = is_line && shape[0] == 1 ? 1 : 0;
  return {detail::host_data(access, view), static_cast<Eigen::Index>(access.size()),
          Eigen::InnerStride<>(access.size() > 1 ? access.stride(axis) : 1)};
}

// A temporary guard would be gone before the map was used.
template <class T>
void matrix(const Access<T>&&, const Shape&) = delete;
template <class T>
void vector(const Access<T>&&) = delete;
template <class T, ferry::detail::Tensor View>
void matrix(const Access<T>&&, const View&) = delete;
template <class T, ferry::detail::Tensor View>
void vector(const Access<T>&&, const View&) = delete;

/// Evaluates into a new tensor on the host: of rank 1 if the expression's type is a vector, else 2.
/// Blocks as `write_only` does, because making room on the host can wait for a device.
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
