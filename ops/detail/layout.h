// Opening a task's tensors, and describing where their elements are with as few axes as will do.
#pragma once

#include "ferry/ops/detail/task.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::detail {

/// A task's tensors, open on a stream.
class OpenTask {
 public:
  /// `scratch` is one more tensor to write, or null. Blocks and throws as `acquire` does.
  OpenTask(const Where& where, const Task& task, const AnyTensor* scratch = nullptr);

  /// The open access to an operand, which must be a tensor and not a position. The scratch tensor
  /// has the number after the last operand's.
  const ferry::detail::Lease& lease(std::size_t operand) const { return all_[places_[operand]]; }
  /// The operand's index among the open tensors, which leave out positions.
  std::size_t place_of(std::size_t operand) const { return places_[operand]; }
  void strides(std::size_t operand, std::span<std::int64_t> strides) const {
    all_.strides(places_[operand], strides);
  }
  ferry::detail::OpenOperands* operator->() { return &all_; }

 private:
  std::span<const ferry::detail::Operand> list(const Task& task, const AnyTensor* scratch);

  ferry::detail::Operand requests_[kMostOperands + 1];
  std::uint8_t places_[kMostOperands + 1];
  ferry::detail::OpenOperands all_;
};

struct Layout {
  struct Axis {
    std::int64_t extent;
    std::int64_t strides[kMostOperands];  // In elements; 0 where an operand is broadcast.
  };
  using Axes = Small<Axis, 4>;

  /// What an operand has besides its strides.
  struct Extra {
    std::int64_t first;           // A position's value at the first element.
    std::int64_t stride, extent;  // Of the axis along which a tensor is gathered from.
  };

  Layout(const Task& task, const OpenTask& open);

  /// Whether the operand has different elements within one row.
  bool varies_in_row(std::size_t operand) const;

  /// Each list starts with the axis of the smallest stride. Axes of extent 1 are left out, so a
  /// list may be empty. If the program has no folds, all axes count as folded.
  Axes folded, kept;
  std::int64_t rows = 1, columns = 1;
  Extra extras[kMostOperands];
  std::size_t operands;
};

}  // namespace ferry::ops::detail
