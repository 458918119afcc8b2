// In a generated kernel, value i is `vI`: one variable if it is the same within a row, and
// otherwise an array for the thread's elements. Operand k starts at `tK` in the thread's row.
// Element k of a thread is element `j` of its group `u`, and has the index `cA` along axis A.
#include "ferry/ops/gpu/generator.h"

#include <algorithm>

#include "ferry/ops/detail/schedule.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

using detail::Op;
using detail::Program;
using detail::Schedule;
using detail::Stored;
using detail::Type;
using detail::Value;

constexpr char kRandom[] =
#include "ops/detail/random.cl.inc"
    ;
constexpr char kDivision[] =
#include "ops/detail/division.cl.inc"
    ;
constexpr int kWarp = 32;
/// NVIDIA's threads have few predicate registers. If more loads than this each have a condition of
/// their own, they are issued one after another instead of together.
constexpr int kMostConditions = 4;

std::uint32_t varying_in(const Variant& variant) {
  std::uint32_t varying = 0;
  for (std::size_t k = 0; k < variant.operands.size(); ++k) {
    const std::uint64_t folded =
        variant.operands[k].moves & ((std::uint64_t{1} << variant.folded_rank) - 1);
    varying |= std::uint32_t{folded != 0} << k;
  }
  return varying;
}

class Generator {
 public:
  Generator(const Program& program, const Variant& variant, const Target& target)
      : program_(program),
        variant_(variant),
        target_(target),
        schedule_(program, varying_in(variant), variant.is_resident),
        first_output_(static_cast<int>(variant.operands.size() - program.outputs.size())),
        rows_(variant.threads / variant.lanes) {}

  std::string write() && {
    source_ = target_.prelude();
    write_random();
    write_division();
    write_signature();
    write_row();
    for (const Schedule::Pass& pass : schedule_.passes) {
      for_each(program_, pass.before, [&](int i) {
        line("const ", name_of(value(i).type), " v", i, " = ", computed(i), ";");
      });
      const bool is_last = &pass == &schedule_.passes.back();
      if (is_last) store_rows();
      if (!is_last || has_element_outputs()) write_pass(pass, is_last);
      if (variant_.is_split) break;
    }
    line("}}");
    return std::move(source_);
  }

 private:
  /// One iteration of a loop over a row. The main loop takes `unroll` groups of `vector` elements
  /// at a time, and the loop over the row's tail takes single elements.
  struct Turn {
    int vector, unroll;
    bool packs;
    int sure = 0;  // The groups that are known to lie within the row.
  };

  template <class... Parts>
  void line(const Parts&... parts) {
    source_ += text(parts..., "\n");
  }
  const Value& value(int i) const { return program_.values[i]; }
  std::string name(int i) const { return text("v", i, schedule_.per_row[i] ? "" : "[k]"); }
  Type folded_type(int fold) const { return value(value(fold).operands[0]).type; }
  bool has_element_outputs() const {
    return !std::ranges::all_of(program_.outputs, &Program::Output::is_per_row);
  }

  Stored stored_in(int operand) const {
    if (operand >= first_output_) return program_.outputs[operand - first_output_].stored;
    return std::ranges::find_if(
               program_.values,
               [&](const Value& x) { return x.reads_input() && x.slot == operand; })
        ->stored;
  }

  void write_random() {
    for (const Type type : {Type::kFloat, Type::kDouble}) {
      const auto draws = [&](const Value& x) {
        return x.type == type && (x.op == Op::kUniform || x.op == Op::kNormal);
      };
      if (std::ranges::none_of(program_.values, draws)) continue;
      line("#define REAL ", name_of(type), "\n#define IS_DOUBLE ", int{type == Type::kDouble},
           "\n#define NAMED(name) name##_", name_of(type), "\n", kRandom);
    }
  }

  void write_division() {
    const auto needs_it = [](const Value& x) {
      return x.op >= Op::kFloorDivide && x.op <= Op::kShiftRight;
    };
    if (std::ranges::any_of(program_.values, needs_it)) line(kDivision);
  }

  void write_signature() {
    std::string arguments;
    int count = 0;
    for_each_argument(program_, variant_, target_.is_cuda, [&](Argument argument, int k, int axis) {
      const std::string at = text("a.at[", count++, "]");
      const std::string declared[] = {"Index rows",
                                      "Index columns",
                                      "Index splits",
                                      text("Index extent", axis),
                                      text("ulong magic", axis),
                                      text("long origin", k),
                                      text("long origin", k),
                                      text("long pitch", k),
                                      text("ulong limit", k),
                                      text("Index s", k, "_", axis)};
      arguments += argument == Argument::kNumber
                       ? text("const ", name_of(value(k).type), " n", k, " = ",
                              from_bits(value(k).type, at), ";\n")
                       : text("const ", declared[static_cast<int>(argument)], " = ", at, ";\n");
    });
    line("typedef ", variant_.is_wide ? "ulong" : "uint", " Index;");
    line("typedef struct { ulong at[", count, "]; } Arguments;");
    // A block loads nothing while it combines a row's results between two passes, so enough other
    // blocks must fit on the multiprocessor to keep the memory busy.
    const bool is_crowded = program_.stages > 0 && !program_.only_reduces && !program_.uses_doubles;
    source_ += text(is_crowded ? "CROWDED_ENTRY(" : "ENTRY(", variant_.threads, ") ",
                    kernel_name(variant_), "(");
    for (int k = 0; k < std::ssize(variant_.operands); ++k) {
      if (variant_.operands[k].is_tensor) source_ += text("GLOBAL uchar* m", k, ", ");
    }
    line(variant_.has_partials() ? "GLOBAL ulong* partials, " : "", "Arguments a) {");
    if (!variant_.is_map && variant_.lanes > 1) line("SHARED ulong board[", variant_.threads, "];");
    source_ += arguments;
    line("TAKE_TURN;");
    if (variant_.has_partials() && !target_.is_cuda)
      line("partials += origin", variant_.operands.size(), " / 8;");
  }

  /// Declares the indices along axes [`first`, `end`) of the element with this number among them.
  void write_indices(const std::string& number, int first, int end) {
    if (first < end) line("Index c", first, " = ", number, ";");
    for (int axis = first; axis + 1 < end; ++axis) {
      line("Index c", axis + 1, " = ",
           variant_.is_wide ? text("c", axis, " / extent", axis)
                            : text("quotient(c", axis, ", magic", axis, ")"),
           ";");
      line("c", axis, " -= c", axis + 1, " * extent", axis, ";");
    }
  }

  std::string offset_along(int k, int first, int end) const {
    const Variant::Operand& operand = variant_.operands[k];
    std::string sum = "0";
    for (int axis = first; axis < end; ++axis) {
      if ((operand.moves >> axis & 1) != 0)
        sum += axis == 0 && operand.is_unit ? " + c0" : text(" + c", axis, " * s", k, "_", axis);
    }
    return text("(Index)(", sum, ")");
  }

  /// From the start of the row.
  std::string offset_of(int k) const {
    return variant_.operands[k].is_flat ? "element" : offset_along(k, 0, variant_.folded_rank);
  }

  void write_row() {
    line("const uint lane = THREAD ",
         variant_.is_across ? text("/ ", rows_) : text("% ", variant_.lanes), ";");
    line("const Index split = ", variant_.is_map ? "BLOCK_X" : "BLOCK_Y", ";");
    if (variant_.is_map) {
      line("{ const bool has_row = true;");
    } else {
      line(variant_.is_wide
               ? text("for (Index band = BLOCK_X; band * ", rows_, " < rows; band += BLOCKS_X) {")
               : "{ const Index band = BLOCK_X;");
      line("Index row = band * ", rows_, " + THREAD ",
           variant_.is_across ? text("% ", rows_) : text("/ ", variant_.lanes), ";");
      // A thread with no row must still reach every barrier. It may read row 0, and stores nothing.
      line("const bool has_row = row < rows;\nrow = has_row ? row : 0;");
    }
    const int rank = variant_.folded_rank + variant_.kept_rank;
    write_indices("row", variant_.folded_rank, rank);
    line("const Index groups = ", variant_.is_resident ? "" : "!has_row ? 0 : ", "columns / ",
         variant_.vector, ";");
    for (int k = 0; k < std::ssize(variant_.operands); ++k) {
      const std::string offset = offset_along(k, variant_.folded_rank, rank);
      if (!variant_.operands[k].is_tensor) {
        line("const long t", k, " = origin", k, " + ", offset, ";");
        continue;
      }
      const std::string pointer = text("GLOBAL ", name_of(stored_in(k)), "*");
      line(pointer, " t", k, " = (", pointer, ")(m", k, target_.is_cuda ? "" : text(" + origin", k),
           ") + ", offset, ";");
    }
    for (int i = 0; i < std::ssize(program_.values); ++i) {
      if (!schedule_.per_row[i])
        line(name_of(value(i).type), " v", i, "[", variant_.vector * variant_.unroll, "];");
    }
  }

  /// The source text for value `i`. `loaded` names its stored bits, if they have been loaded
  /// already.
  std::string computed(int i, const std::string& loaded = "") const {
    const Value& x = value(i);
    std::array<std::string, 3> operands;
    for (int k = 0; k < arity(x.op); ++k) operands[k] = name(x.operands[k]);
    if (x.op == Op::kNumber) return text("n", i);
    if (!x.reads_input()) return step_text(x, value(x.operands[arity(x.op) - 1]).type, operands);
    const std::string offset = schedule_.per_row[i] ? "0" : offset_of(x.slot);
    if (x.op == Op::kPosition) return text("t", x.slot, " + ", offset);
    if (x.op == Op::kTensor)
      return widened(x.stored, loaded.empty() ? text("t", x.slot, "[", offset, "]") : loaded);
    const std::string element =
        loaded.empty() ? text("t", x.slot, "[", operands[0], " * pitch", x.slot, " + ", offset, "]")
                       : loaded;
    return text(in_range(x), " ? ", widened(x.stored, element), " : ",
                is_floating(x.type) ? "FLOAT_NAN" : "0");
  }

  std::string in_range(const Value& gather) const {
    return text("(ulong)", name(gather.operands[0]), " < limit", gather.slot);
  }

  /// Whether value `i` is the same for all of a group.
  bool is_steady(int i) const {
    Schedule::Values moving;
    for (int j = 0; j <= i; ++j) {
      const Value& x = value(j);
      moving[j] = x.reads_input() && (variant_.operands[x.slot].moves & 1) != 0;
      for (int k = 0; k < arity(x.op); ++k) moving[j] = moving[j] || moving[x.operands[k]];
    }
    return variant_.has_whole_groups && !moving[i];
  }

  bool is_packed(const Turn& turn, int operand) const {
    return turn.packs && variant_.operands[operand].is_packed;
  }
  int words_in(int operand) const { return variant_.vector * size_of(stored_in(operand)) / 4; }

  /// Opens the loops over a thread's elements. `start` comes at the start of each group.
  /// With `repeats_last`, a group beyond the end is the last one again, and is not skipped.
  void open_elements(const Turn& turn, const std::string& start = "", bool repeats_last = false) {
    line("UNROLL for (int u = 0; u < ", turn.unroll, "; ++u) {");
    const std::string group = text("first + u * ", variant_.lanes);
    line("const Index group = ", repeats_last ? text("min(", group, ", end - 1)") : group, ";");
    line("if (u < ", repeats_last ? turn.unroll : turn.sure, " || group < end) {", start);
    line("UNROLL for (int j = 0; j < ", turn.vector, "; ++j) {");
    line("const int k = u * ", turn.vector, " + j;\nconst Index element = group * ", turn.vector,
         " + j;");
    write_indices(variant_.has_whole_groups ? text("group * ", turn.vector) : "element", 0,
                  variant_.folded_rank);
    if (variant_.has_whole_groups && variant_.folded_rank > 0) line("c0 += j;");
  }
  void close_elements() { line("}}}"); }

  /// Whether an operand is the same for all rows, such as a gain. It then comes from the cache, and
  /// to load it early would only take up registers.
  bool is_near(int operand) const {
    return !variant_.is_map && !program_.only_reduces && variant_.kept_rank > 0 &&
           variant_.operands[operand].moves >> variant_.folded_rank == 0;
  }

  /// Issues the loads of all operands that are not `is_near` before any is used, so that their
  /// latencies overlap.
  void write_loads(const Schedule::Pass& pass, const Turn& turn) {
    std::string loads;
    for_each(program_, pass.elements, [&](int i) {
      const int k = value(i).slot;
      if (value(i).op != Op::kTensor || is_near(k)) return;
      if (is_packed(turn, k)) {
        line("uint r", i, "[", turn.unroll, "][", words_in(k), "];");
        loads += text("if (j == 0) load_", words_in(k), "(t", k, " + ", offset_of(k), ", r", i,
                      "[u]);\n");
      } else {
        line(name_of(value(i).stored), " r", i, "[", turn.vector * turn.unroll, "];");
        loads += text("r", i, "[k] = t", k, "[", offset_of(k), "];\n");
      }
    });
    open_elements(turn, "", turn.unroll - turn.sure > kMostConditions);
    source_ += loads;
    close_elements();
  }

  void write_steps(const Schedule::Pass& pass, const Turn& turn) {
    const auto gathers_packs = [&](int i) {
      return value(i).op == Op::kGather && is_packed(turn, value(i).slot) &&
             is_steady(value(i).operands[0]);
    };
    const auto loads_packs = [&](int i) {
      return value(i).op == Op::kTensor && is_near(value(i).slot) && is_packed(turn, value(i).slot);
    };
    std::string words;
    for_each(program_, pass.elements, [&](int i) {
      if (gathers_packs(i) || loads_packs(i)) words += text(" uint r", i, "[4] = {0};");
    });
    open_elements(turn, words);
    for_each(program_, pass.elements, [&](int i) {
      const Value& x = value(i);
      std::string loaded;
      if (loads_packs(i)) {
        line("if (j == 0) load_", words_in(x.slot), "(t", x.slot, " + ", offset_of(x.slot), ", r",
             i, ");");
        loaded = unpacked(x.stored, text("r", i));
      } else if (x.op == Op::kTensor && !is_near(x.slot)) {
        loaded =
            is_packed(turn, x.slot) ? unpacked(x.stored, text("r", i, "[u]")) : text("r", i, "[k]");
      } else if (gathers_packs(i)) {
        line("if (j == 0 && ", in_range(x), ") load_", words_in(x.slot), "(t", x.slot, " + ",
             name(x.operands[0]), " * pitch", x.slot, " + ", offset_of(x.slot), ", r", i, ");");
        loaded = unpacked(x.stored, text("r", i));
      } else if (x.op == Op::kPosition && is_packed(turn, x.slot)) {
        // In this form the compiler sees that four neighbours draw on the same random words.
        return line(name(i), " = ((t", x.slot, " & ~3L) + (group * ", turn.vector,
                    " + (j & ~3))) | (j & 3);");
      }
      line(name(i), " = ", computed(i, loaded), ";");
    });
    for_each(program_, pass.folds, [&](int i) {
      const Value& fold = value(i);
      const std::string at = finds_position(fold.op) ? offset_of(value(fold.operands[1]).slot) : "";
      write_merge(i, text(is_compensated(i) ? "part" : "f", i), name(fold.operands[0]), at);
    });
    close_elements();
  }

  void write_stores(const Turn& turn) {
    std::string words, stores;
    for (int k = first_output_; k < std::ssize(variant_.operands); ++k) {
      const Program::Output& output = program_.outputs[k - first_output_];
      if (output.is_per_row) continue;
      const std::string bits = narrowed(output.stored, name(output.value));
      if (!is_packed(turn, k)) {
        stores += text("t", k, "[", offset_of(k), "] = ", bits, ";\n");
        continue;
      }
      words += text(" uint w", k, "[4] = {0};");
      stores += text(packing(output.stored, text("w", k), bits), "\nif (j == ", turn.vector - 1,
                     ") store_", words_in(k), "(t", k, " + (", offset_of(k), " - j), w", k, ");\n");
    }
    line("if (has_row) {");
    open_elements(turn, words);
    source_ += stores;
    close_elements();
    line("}");
  }

  /// Whether a fold uses Kahan summation. Long sums do, since not every device has doubles to sum
  /// in.
  bool is_compensated(int fold) const {
    return value(fold).op == Op::kSum && is_floating(value(fold).type) && !variant_.is_resident;
  }

  void add_carefully(int fold, const std::string& term) {
    line("ADD_CAREFULLY(", name_of(value(fold).type), ", f", fold, ", lost", fold, ", ", term, ")");
  }

  void write_turn(const Schedule::Pass& pass, const Turn& turn, bool stores) {
    for_each(program_, pass.folds, [&](int i) {
      if (is_compensated(i)) line(name_of(value(i).type), " part", i, " = 0;");
    });
    write_loads(pass, turn);
    write_steps(pass, turn);
    if (stores) write_stores(turn);
    for_each(program_, pass.folds, [&](int i) {
      if (is_compensated(i)) add_carefully(i, text("part", i));
    });
    line("}");
  }

  void write_turns(const Schedule::Pass& pass, bool stores) {
    const int each = variant_.lanes * variant_.unroll;
    const auto turn = [&](const std::string& head, int sure) {
      line(head, " {");
      write_turn(pass, {variant_.vector, variant_.unroll, true, sure}, stores);
    };
    const auto loop = [&](int ahead) {
      return text("for (; first + ", ahead, " < end; first += splits * ", each, ")");
    };
    line("{ const Index end = groups;\nIndex first = ",
         variant_.is_resident ? "" : text("split * ", each, " + "), "lane;");
    if (variant_.is_resident) {
      turn("", variant_.unroll - 1);
    } else if (variant_.unroll <= kMostConditions + 1) {
      turn(loop(0), 1);
    } else {
      turn(loop(each - variant_.lanes), variant_.unroll);
      turn("if (first < end)", 1);
    }
    line("}");
  }

  void write_pass(const Schedule::Pass& pass, bool stores) {
    for_each(program_, pass.folds, [&](int i) {
      const char* const type = name_of(folded_type(i));
      line(type, " f", i, " = ", start_of(value(i).op, folded_type(i)), ", lost", i,
           " = 0;\nIndex p", i, " = ~(Index)0;");
    });
    if (variant_.is_finish) {
      line("for (Index from = lane; has_row && from < splits; from += ", variant_.lanes, ") {");
      for_each_partial(pass, "from", [&](int i, const std::string& bits, const std::string& at) {
        const std::string other = from_bits(folded_type(i), bits);
        is_compensated(i) ? add_carefully(i, other)
                          : write_merge(i, text("f", i), other, "(Index)" + at);
      });
      line("}");
    } else {
      write_turns(pass, stores);
    }
    if (variant_.has_tail) {
      line("for (Index first = groups * ", variant_.vector,
           " + lane, end = columns; has_row && split == 0 && first < end; first += ",
           variant_.lanes, ") {");
      write_turn(pass, {1, 1, false}, stores);
    }
    finish_folds(pass);
    if (!variant_.is_split) return;
    line("if (has_row && lane == 0) {");
    for_each_partial(pass, "split", [&](int i, const std::string& bits, const std::string& at) {
      line(bits, " = ", bits_of(folded_type(i), text("f", i)), ";");
      if (finds_position(value(i).op)) line(at, " = p", i, ";");
    });
    line("}");
  }

  /// Calls `action(fold, where its value is kept, where its position is)`.
  template <class Action>
  void for_each_partial(const Schedule::Pass& pass, const char* split, Action action) {
    int count = 0;
    const auto place = [&](int slot) {
      return text("partials[((ulong)", slot, " * rows + row) * splits + ", split, "]");
    };
    for_each(program_, pass.folds, [&](int i) {
      action(i, place(count), place(count + 1));
      count += 1 + finds_position(value(i).op);
    });
  }

  void write_merge(int fold, const std::string& into, const std::string& other,
                   const std::string& at) {
    const Op op = value(fold).op;
    const Type type = folded_type(fold);
    line("{ const ", name_of(type), " other = ", other, ";");
    if (finds_position(op)) {
      line("const Index at = ", at, ";\nif (BEATS(", op == Op::kArgmax ? ">" : "<", ", other, at, ",
           into, ", p", fold, ")) ", into, " = other, p", fold, " = at; }");
      return;
    }
    if (op != Op::kSum && type == Type::kFloat)
      return line(into, op == Op::kMax ? " = larger(" : " = smaller(", into, ", other); }");
    const Value step{op == Op::kSum   ? Op::kAdd
                     : op == Op::kMax ? Op::kMaximum
                                      : Op::kMinimum,
                     type};
    line(into, " = ", step_text(step, type, std::array{into, std::string("other")}), "; }");
  }

  /// Merges with the thread whose number differs by the bit `distance`.
  void merge_with_peer(int fold, int distance) {
    const auto of_peer = [&](const std::string& bits, bool is_long) {
      return target_.is_nvidia && distance < kWarp
                 ? text(is_long ? "shuffle_ulong(" : "shuffle_uint(", bits, ", ", distance, ")")
                 : text("exchange(board, ", bits, ", THREAD ^ ", distance, ")");
    };
    const Type type = folded_type(fold);
    write_merge(fold, text("f", fold),
                from_bits(type, of_peer(bits_of(type, text("f", fold)), type != Type::kFloat)),
                of_peer(text("p", fold), variant_.is_wide));
  }

  /// Leaves the row's results with each of its lanes.
  void finish_folds(const Schedule::Pass& pass) {
    const int nearest = variant_.is_across ? rows_ : 1;
    const bool has_warps = target_.is_nvidia && !variant_.is_across && variant_.lanes > kWarp;
    const auto merge_all = [&](int from, int below) {
      for (int distance = from; distance < below; distance *= 2)
        for_each(program_, pass.folds, [&](int i) { merge_with_peer(i, distance); });
    };
    merge_all(nearest, has_warps ? kWarp : nearest * variant_.lanes);
    if (has_warps && pass.folds.any()) {
      share_among_warps(pass);
      merge_all(1, variant_.lanes / kWarp);
    }
    for_each(program_, pass.folds, [&](int i) {
      line("const ", name_of(value(i).type), " v", i, " = ",
           finds_position(value(i).op) ? text("t", value(value(i).operands[1]).slot, " + p", i)
                                       : text("f", i),
           ";");
    });
  }

  /// Each thread fetches one warp's results, so that a warp has them all and can merge again. Each
  /// result has its own part of the board, so one barrier serves for all.
  void share_among_warps(const Schedule::Pass& pass) {
    std::string stores, loads;
    const auto share = [&](const std::string& variable, Type type) {
      const std::string part = text("board[", shared_++ * (variant_.threads / kWarp), " + ");
      stores += text(part, "THREAD / ", kWarp, "] = ", bits_of(type, variable), ";\n");
      const std::string source =
          text(part, "(THREAD - lane) / ", kWarp, " + lane % ", variant_.lanes / kWarp, "]");
      loads += text(variable, " = ", from_bits(type, source), ";\n");
    };
    for_each(program_, pass.folds, [&](int i) {
      share(text("f", i), folded_type(i));
      if (finds_position(value(i).op)) share(text("p", i), Type::kUInt);
    });
    // With wide indices a block loops over several rows, and must not overwrite `board` while
    // threads still read it for the row before.
    if (variant_.is_wide) line("BARRIER;");
    line("if (THREAD % ", kWarp, " == 0) {\n", stores, "}\nBARRIER;\n", loads);
  }

  void store_rows() {
    for (int k = first_output_; k < std::ssize(variant_.operands); ++k) {
      const Program::Output& output = program_.outputs[k - first_output_];
      if (output.is_per_row)
        line("if (has_row && lane == 0) t", k,
             "[0] = ", narrowed(output.stored, name(output.value)), ";");
    }
  }

  const Program& program_;
  const Variant& variant_;
  const Target& target_;
  const Schedule schedule_;
  const int first_output_;
  const int rows_;  // In a block.
  int shared_ = 0;  // Results that warps have shared so far.
  std::string source_;
};

}  // namespace

const char* kernel_name(const Variant& variant) {
  return variant.is_map ? "map" : variant.is_finish ? "finish" : "reduce";
}

std::string source_for(const Program& program, const Variant& variant, const Target& target) {
  return Generator(program, variant, target).write();
}

int partials_of(const Program& program) {
  int count = 0;
  for (const Value& value : program.values) count += is_fold(value.op) + finds_position(value.op);
  return count;
}

}  // namespace ferry::ops::gpu
