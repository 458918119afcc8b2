// As eigen.h, for Eigen's Tensor module, which is slow to compile.
//
// That module's maps have no strides, so `tensor` refuses an access to a view that is not dense.
// `copy_from` such a view into a tensor first.
#pragma once

#include <unsupported/Eigen/CXX11/Tensor>

#include "ferry/interop/eigen.h"

namespace ferry::eigen {

template <class T, int kRank>
using TensorMap = Eigen::TensorMap<
    detail::ConstLike<T, Eigen::Tensor<std::remove_const_t<T>, kRank, Eigen::RowMajor>>>;

template <int kRank, class T>
TensorMap<T, kRank> tensor(const Access<T>& access, const Shape& shape) {
  detail::require(shape, kRank, access.size());
  Eigen::DSizes<Eigen::Index, kRank> extents;
  for (int axis = 0; axis < kRank; ++axis) extents[axis] = shape[axis];
  return TensorMap<T, kRank>(access.span().data(), extents);
}

template <int kRank, class T>
void tensor(const Access<T>&&, const Shape&) = delete;

/// Element (i, j, ...) of the result is that of the expression, whichever its layout.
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
