// Which thread takes which elements of a task.
#pragma once

#include "ferry/ops/detail/layout.h"
#include "ferry/ops/gpu/target.h"

namespace ferry::ops::gpu {

/// All that a kernel's source depends on, besides its program and its device.
///
/// A row is cut into groups of `vector` neighbours. `lanes` threads of a block share it, and each
/// takes `unroll` groups at a time. A task with no folds is one long row that all blocks share.
struct Variant {
  struct Operand {
    std::uint64_t moves = 0;  // A bit for each axis with a stride: the folded, and then the kept.
    bool is_tensor = false;   // Or else a position.
    bool is_gathered = false;
    bool is_unit = false;    // Its stride along the first folded axis is 1.
    bool is_flat = false;    // A row is one run, in the order of the folded axes.
    bool is_packed = false;  // A group is one aligned load or store.
  };

  void append_key(detail::Small<char, 256>& key) const;
  bool has_partials() const { return is_split || is_finish; }

  std::uint8_t folded_rank = 0, kept_rank = 0;
  std::uint8_t vector = 1, unroll = 1;
  std::uint16_t lanes = 1, threads = 1;
  bool is_map = false;
  bool is_wide = false;    // Indices need 64 bits.
  bool is_across = false;  // Neighbouring threads have neighbouring rows, not columns.
  /// No group crosses the end of the first folded axis, so its elements share their other indices.
  bool has_whole_groups = true;
  bool has_tail = false;  // Some elements are left after the last group.
  /// One turn takes all of a row, which then stays in registers. It has no more groups than that
  /// needs.
  bool is_resident = false;
  bool is_split = false;   // Several blocks share a row, and leave partial results.
  bool is_finish = false;  // The second kernel, which folds those.
  detail::Small<Operand, detail::kMostOperands> operands;
};

struct Mapping {
  /// `addresses` has where each tensor starts, of which only the alignment matters.
  Mapping(const detail::Task& task, const detail::Layout& layout, const Target& target,
          std::span<const std::uint64_t> addresses);

  /// For the kernel after a split one.
  Mapping finish(const detail::Layout& layout, const Target& target) const;

  Variant variant;
  std::int64_t splits = 1;
  Dim3 grid;
};

/// A kernel's last parameter is a list of these, of eight bytes each.
enum class Argument : std::uint8_t {
  kRows,
  kColumns,
  kSplits,
  kExtent,  // Of an axis.
  kMagic,   // For dividing by it.
  kFirst,   // A position's first value.
  kOrigin,  // The byte at which a tensor starts in OpenCL's buffer. The partial results come last.
  kGatherStride,
  kGatherExtent,
  kStride,  // Of an operand along an axis.
  kNumber,  // Of a value.
};

/// Calls `action(argument, operand or value, axis)` for each, in order.
template <class Action>
void for_each_argument(const detail::Program& program, const Variant& variant, bool is_cuda,
                       Action action) {
  for (const Argument argument : {Argument::kRows, Argument::kColumns, Argument::kSplits})
    action(argument, 0, 0);
  const int rank = variant.folded_rank + variant.kept_rank;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis + 1 == variant.folded_rank || axis + 1 == rank) continue;
    action(Argument::kExtent, 0, axis);
    if (!variant.is_wide) action(Argument::kMagic, 0, axis);
  }
  for (int k = 0; k < std::ssize(variant.operands); ++k) {
    const Variant::Operand& operand = variant.operands[k];
    if (!operand.is_tensor) action(Argument::kFirst, k, 0);
    if (operand.is_tensor && !is_cuda) action(Argument::kOrigin, k, 0);
    if (operand.is_gathered) {
      action(Argument::kGatherStride, k, 0);
      action(Argument::kGatherExtent, k, 0);
    }
    for (int axis = operand.is_flat ? variant.folded_rank : operand.is_unit; axis < rank; ++axis) {
      if ((operand.moves >> axis & 1) != 0) action(Argument::kStride, k, axis);
    }
  }
  if (variant.has_partials() && !is_cuda)
    action(Argument::kOrigin, static_cast<int>(variant.operands.size()), 0);
  for (int i = 0; i < std::ssize(program.values); ++i) {
    if (program.values[i].op == detail::Op::kNumber) action(Argument::kNumber, i, 0);
  }
}

}  // namespace ferry::ops::gpu
