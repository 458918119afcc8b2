// Eigen's matrices and vectors over host accesses, and tensors from Eigen's expressions.
//
// A map is const for a read, and valid while the access lives. Making one throws `kInvalidArgument`
// unless the access is on the host, or `kInvalidShape`.
#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "ferry/backends/native/host.h"
#include "ferry/framework/error.h"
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

// A temporary guard would be gone before the map was used.
template <class T>
void matrix(const Access<T>&&, const Shape&) = delete;
template <class T>
void vector(const Access<T>&&) = delete;

/// Evaluates into a new tensor on the host: of rank 1 if the expression's type is a vector, else 2.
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
