// One program with its operands, all of which fit the device together: what a backend runs.
#pragma once

#include "ferry/ops/detail/plan.h"

namespace ferry::ops::detail {

/// The part of a job's shape that a task covers, which is all of it unless it runs in pieces.
struct Region {
  const Shape& shape;
  const Shape* kept;  // As in `Job`.
  /// The job's whole shape, within which `kPosition` steps count. This region starts at `origin` in
  /// that shape; an empty `origin` stands for all zeros.
  const Shape& whole;
  const Shape* whole_kept;
  std::span<const std::int64_t> origin = {};
};

/// The shape is not empty. An input overlaps an output only if it is the very same elements.
struct Task {
  const char* name;
  std::shared_ptr<const Program> program;
  const Region& region;
  /// The program's inputs, and then its outputs.
  Small<Input, kMostOperands> operands;
  Small<const Number*, 24> numbers;

  std::size_t first_output() const { return operands.size() - program->outputs.size(); }
};

/// Whether the backend of `device` runs tasks, rather than leaving them to the host.
bool runs_tasks(const Device& device);

/// Runs the parts of `plan` in turn, on the host if the stream's device cannot.
void run_plan(const char* name, const Stream& stream, const std::shared_ptr<const Plan>& plan,
              const Region& region, std::span<const Input> inputs,
              std::span<const Number* const> numbers, std::span<const AnyView* const> outputs);

}  // namespace ferry::ops::detail
