// What the host function that runs a task needs to know about that task.
#pragma once

#include <array>
#include <memory>

#include "ferry/ops/host/code.h"
#include "ferry/ops/host/cpu.h"

namespace ferry::ops::cpu {

/// A task without its tensors. An enqueued function must not own a tensor, since destroying the
/// tensor's last handle could wait for the very stream that runs the function.
struct Work {
  Work(const detail::Task& task, const detail::OpenTask& open, const detail::Layout& layout)
      : program(task.program), tiling(layout, *program), code(*program, tiling, loops()) {
    for (const detail::Number* number : task.numbers) numbers.push_back(*number);
    for (std::size_t k = 0; k < layout.operands; ++k) {
      extras[k] = layout.extras[k];
      places[k] = task.operands[k].view ? open.place_of(k) : 0;
    }
  }

  /// The address of the first element of an operand that is a tensor.
  std::byte* start_of(int operand, Data data) const {
    return static_cast<std::byte*>(data[places[operand]]);
  }

  std::shared_ptr<const detail::Program> program;
  Tiling tiling;
  Code code;
  detail::Small<detail::Number, 24> numbers;
  std::array<detail::Layout::Extra, detail::kMostOperands> extras;
  std::array<std::size_t, detail::kMostOperands> places;  // Among the open operands.
};

}  // namespace ferry::ops::cpu
