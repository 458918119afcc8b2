// Maps and evaluation for Eigen's Tensor module.
//
// They are kept apart from eigen.h because that module is slow to compile.
#pragma once

#include <unsupported/Eigen/CXX11/Tensor>

#include "ferry/interop/eigen.h"

namespace ferry::eigen {

/// A dense row-major Eigen tensor over elements of `T`, which is const for a read.
template <class T, int kRank>
using TensorMap = Eigen::TensorMap<
    detail::ConstLike<T, Eigen::Tensor<std::remove_const_t<T>, kRank, Eigen::RowMajor>>>;

/// Maps a dense access on the host as an Eigen tensor of `shape`. The map is valid only while the
/// access is open. Eigen's tensor maps have no strides, so `copy_from` a view that is not dense
/// into a tensor first.
///
/// Does not block. Throws `kInvalidShape` unless `shape` has rank `kRank` and as many elements as
/// `access`, and `kInvalidArgument` if the access is not on the host or not dense.
template <int kRank, class T>
TensorMap<T, kRank> tensor(const Access<T>& access, const Shape& shape) {
  detail::require(shape, kRank, access.size());
  Eigen::DSizes<Eigen::Index, kRank> extents;
  for (int axis = 0; axis < kRank; ++axis) extents[axis] = shape[axis];
  return TensorMap<T, kRank>(access.span().data(), extents);
}

/// Deleted, because a temporary access would end before the map was used.
template <int kRank, class T>
void tensor(const Access<T>&&, const Shape&) = delete;

/// Evaluates an Eigen tensor expression into a new tensor on the host. Element (i, j, ...) of the
/// result is that of the expression, whether the expression is row-major or column-major. Blocks
/// and throws as `write_only` does.
template <class Derived>
auto evaluate(const Eigen::TensorBase<Derived, Eigen::ReadOnlyAccessors>& base) {
  using Evaluator = Eigen::TensorEvaluator<const Derived, Eigen::DefaultDevice>;
  constexpr int kRank = Eigen::internal::traits<Derived>::NumDimensions;
  const auto& expression = static_cast<const Derived&>(base);
  const Eigen::DefaultDevice device;
  const Evaluator evaluator(expression, device);
  std::array<std::int64_t, kRank> extents{};
  Eigen::array<int, kRank> reversed{};
  for (int axis = 0; axis < kRank; ++axis) {
    extents[axis] = evaluator.dimensions()[axis];
    reversed[axis] = kRank - 1 - axis;
  }
  SharedTensor<std::remove_const_t<typename Derived::Scalar>> result{Shape(extents)};
  const auto out = result.write_only(host());
  auto map = tensor<kRank>(out, result.shape());
  if constexpr (static_cast<int>(Evaluator::Layout) == static_cast<int>(Eigen::RowMajor)) {
    map = expression;
  } else if constexpr (kRank == 0) {
    Eigen::TensorMap<Eigen::Tensor<std::remove_const_t<typename Derived::Scalar>, 0>>(out.data()) =
        expression;
  } else {
    map = expression.swap_layout().shuffle(reversed);
  }
  return result;
}

}  // namespace ferry::eigen
