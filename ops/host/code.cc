#include "ferry/ops/host/code.h"

#include <algorithm>

namespace ferry::ops::cpu {
namespace {

using detail::kMostValues;
using detail::Program;
using detail::Schedule;
using detail::Value;
using Kind = Instruction::Kind;

class Writer {
 public:
  Writer(Code& code, const Program& program, const Tiling& tiling, const Loops& loops)
      : code_(code),
        program_(program),
        tiling_(tiling),
        loops_(loops),
        schedule_(program, tiling.varying, tiling.tiles_in_band == 1) {}

  void write() {
    for (const Schedule::Pass& pass : schedule_.passes) {
      const bool is_last = &pass == &schedule_.passes.back();
      Code::Pass ranges{size()};
      for_each(program_, pass.before, [&](int i) { compute(i, false); });
      if (is_last) store(true);
      ranges.elements = size();
      // A register is reused from one tile to the next only within the pass that set it.
      if (tiling_.tiles_in_band > 1) spread_.reset();
      for_each(program_, pass.elements, [&](int i) { compute(i, true); });
      if (is_last) store(false);
      for_each(program_, pass.folds, [&](int i) { for_elements(program_.values[i].operands[0]); });
      ranges.folds = size();
      for_each(program_, pass.folds, [&](int i) { fold(i); });
      ranges.end = size();
      code_.passes.push_back(ranges);
    }
    assign_buffers();
  }

 private:
  int size() const { return static_cast<int>(code_.instructions.size()); }
  static std::int16_t small(std::size_t number) { return static_cast<std::int16_t>(number); }

  /// The register with value `i` for each element.
  std::int16_t for_elements(int i) {
    const Value& value = program_.values[i];
    if (!schedule_.per_row[i] || value.op == Op::kNumber) return small(i);
    if (!spread_[i]) {
      Instruction spread{.kind = Kind::kSpread,
                         .stored = stored_of(value.type),
                         .keeps_tile = true,
                         .result = small(kMostValues + i),
                         .sources = {small(i), -1, -1}};
      spread.moves = &loops_.moves(spread.stored);
      code_.instructions.push_back(spread);
      spread_[i] = true;
    }
    return small(kMostValues + i);
  }

  void compute(int i, bool per_element) {
    const Value& value = program_.values[i];
    if (value.op == Op::kNumber) return code_.constants.push_back({i, code_.buffers++});
    // A fold works out its own positions.
    if (std::ranges::any_of(program_.values, [&](const Value& user) {
          return finds_position(user.op) && user.operands[1] == i;
        }))
      return;
    Instruction next{.kind = Kind::kStep, .stored = value.stored, .result = small(i)};
    const bool gathers_rows = value.op == Op::kGather && per_element && !tiling_.is_across &&
                              tiling_.columns >= 8 && schedule_.per_row[value.operands[0]];
    for (int k = 0; k < arity(value.op); ++k)
      next.sources[k] =
          per_element && !gathers_rows ? for_elements(value.operands[k]) : small(value.operands[k]);
    if (value.reads_input()) {
      next.kind = value.op == Op::kTensor     ? Kind::kLoad
                  : value.op == Op::kPosition ? Kind::kCount
                  : gathers_rows              ? Kind::kGatherRows
                                              : Kind::kGather;
      next.operand = small(value.slot);
      next.moves = &loops_.moves(value.stored);
      // Another output may overwrite the tensor before this value has been stored.
      next.may_borrow = program_.outputs.size() == 1 ||
                        std::ranges::count(program_.outputs, i, &Program::Output::value) == 0;
      next.keeps_tile = per_element && next.kind == Kind::kLoad &&
                        tiling_.kept[0].strides[value.slot] == 0 && tiling_.kept[0].extent > 1;
    } else {
      const Type operand = program_.values[value.operands[arity(value.op) - 1]].type;
      next.step = loops_.step(value.op, value.type, operand, value.stored);
    }
    if (!per_element) next.buffer = small(code_.buffers++);
    code_.instructions.push_back(next);
  }

  void store(bool per_row) {
    for (std::size_t k = 0; k < program_.outputs.size(); ++k) {
      const Program::Output& output = program_.outputs[k];
      if (output.is_per_row != per_row) continue;
      const std::int16_t source = per_row ? small(output.value) : for_elements(output.value);
      Instruction next{.kind = Kind::kStore,
                       .stored = output.stored,
                       .sources = {source, -1, -1},
                       .operand = small(tiling_.operands - program_.outputs.size() + k),
                       .output = &loops_.moves(output.stored)};
      Instruction* const last = size() > 0 ? &code_.instructions.back() : nullptr;
      if (!per_row && program_.outputs.size() == 1 && last && last->kind == Kind::kStep &&
          last->result == source && last->buffer < 0 && !schedule_.passes.back().elements.none()) {
        last->kind = Kind::kStepAndStore;
        last->stored = next.stored;
        last->operand = next.operand;
        last->output = next.output;
      } else {
        code_.instructions.push_back(next);
      }
    }
  }

  void fold(int i) {
    const Value& value = program_.values[i];
    Instruction next{.kind = Kind::kFold,
                     .result = small(i),
                     .sources = {for_elements(value.operands[0]), -1, -1},
                     .buffer = small(code_.buffers)};
    if (finds_position(value.op)) next.operand = small(program_.values[value.operands[1]].slot);
    next.fold = &loops_.fold(value.op, program_.values[value.operands[0]].type);
    code_.buffers += 3;
    code_.instructions.push_back(next);
  }

  /// Elements' values share buffers, so that few are in the cache. This goes backwards: a register
  /// takes a buffer at its last use, and gives it back where it is set.
  void assign_buffers() {
    std::array<std::int16_t, 2 * kMostValues> held;
    held.fill(-1);
    detail::Small<std::int16_t, 16> unused;
    const auto take = [&] {
      if (unused.empty()) return small(code_.buffers++);
      const std::int16_t buffer = unused.back();
      unused.pop_back();
      return buffer;
    };
    std::bitset<2 * kMostValues> shares;
    for (Instruction& instruction : code_.instructions) {
      if (instruction.keeps_tile) instruction.buffer = small(code_.buffers++);
      if (instruction.result >= 0 && instruction.buffer < 0) shares[instruction.result] = true;
    }
    for (int i = size() - 1; i >= 0; --i) {
      Instruction* const next = &code_.instructions[i];
      const bool is_shared = next->result >= 0 && shares[next->result];
      if (is_shared)
        next->buffer = held[next->result] >= 0 ? std::exchange(held[next->result], -1) : take();
      for (const std::int16_t source : next->sources) {
        if (source >= 0 && shares[source] && held[source] < 0) held[source] = take();
      }
      // The buffer is freed only now, so that a step never shares it with its own operand, which a
      // wider result would overwrite too early.
      if (is_shared) unused.push_back(next->buffer);
    }
  }

  Code& code_;
  const Program& program_;
  const Tiling& tiling_;
  const Loops& loops_;
  const Schedule schedule_;
  Schedule::Values spread_;
};

}  // namespace

Code::Code(const Program& program, const Tiling& tiling, const Loops& loops) {
  Writer(*this, program, tiling, loops).write();
}

}  // namespace ferry::ops::cpu
