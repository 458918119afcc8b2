#include "ferry/ops/detail/schedule.h"

namespace ferry::ops::detail {

Schedule::Schedule(const Program& program, std::uint32_t varying, bool resident)
    : passes(program.stages + 1) {
  const auto count = static_cast<int>(program.values.size());
  for (int i = 0; i < count; ++i) {
    const Value& value = program.values[i];
    bool is_per_row = !value.reads_input() || (varying >> value.slot & 1) == 0;
    for (int k = 0; k < arity(value.op); ++k) is_per_row &= per_row[value.operands[k]];
    per_row[i] = is_per_row || is_fold(value.op);
    if (is_fold(value.op)) {
      passes[value.stage - 1].folds[i] = true;
      for (int k = 0; k < arity(value.op); ++k)
        passes[value.stage - 1].elements[value.operands[k]] = true;
    } else if (is_per_row) {
      passes[value.stage].before[i] = true;
    }
  }
  for (const Program::Output& output : program.outputs) passes.back().elements[output.value] = true;

  Values at_hand = per_row;
  for (Pass& pass : passes) {
    for (int i = count - 1; i >= 0; --i) {
      if (!pass.elements[i] || at_hand[i]) continue;
      const Value& value = program.values[i];
      for (int k = 0; k < arity(value.op); ++k) pass.elements[value.operands[k]] = true;
    }
    pass.elements &= ~at_hand;
    if (resident) at_hand |= pass.elements;
  }
}

}  // namespace ferry::ops::detail
