#include "ferry/kernels/detail/source.h"

#include <sstream>

#include "ferry/kernels/detail/builtins.h"
#include "ferry/kernels/detail/rewrite.h"
#include "ferry/kernels/detail/split_loop.h"
#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
namespace {

constexpr char kCudaPrelude[] =
#include "kernels/detail/prelude.cu.inc"
    ;
constexpr char kOpenClPrelude[] =
#include "kernels/detail/prelude.cl.inc"
    ;
constexpr char kCommonPrelude[] =
#include "kernels/detail/prelude_common.cl.inc"
    ;

constexpr char kAxes[] = "xyz";

// The generated code calls a parameter's pointer `p3`, its view `v3`, its part of a result `r3`,
// and its numbers `n.value3`, `n.stride3_0` and so on.
class Writer {
 public:
  Writer(const Program& program, const Variant& variant, const Dialect& dialect)
      : program_(program),
        site_(program.site),
        variant_(variant),
        dialect_(dialect),
        translator_(program, dialect),
        axes_(std::min(site_.axes, 3)) {
    for (std::size_t p = 0; p < site_.parameters.size(); ++p) {
      if (is_view(role(p))) views_.push_back(p);
      if (is_result(role(p))) results_.push_back(p);
      if (variant.views[p].is_copied) copies_.push_back(p);
    }
  }

  std::string run() {
    if (!variant_.is_second_kernel) write_body();
    out_ << "\n#line 1 \"ferry_entry\"\n";
    write_numbers();
    write_head();
    if (variant_.is_second_kernel) {
      write_folding_of_partials();
    } else {
      write_views();
      write_start_of_copies();
      variant_.walks ? write_walk() : write_tiles();
      write_end_of_copies();
    }
    write_results();
    out_ << "}\n";
    return std::string(dialect_.is_nvidia ? "#define FERRY_NVIDIA\n" : "") +
           (dialect_.is_cuda ? kCudaPrelude : kOpenClPrelude) + kCommonPrelude +
           translator_.support() + out_.str();
  }

 private:
  Role role(std::size_t p) const { return site_.parameters[p].role; }
  const Type& type(std::size_t p) const { return site_.parameters[p].type; }
  Memory memory(std::size_t p) const {
    if (!variant_.views[p].is_copied) return Memory::kGlobal;
    return variant_.walks ? Memory::kUnshared : Memory::kBlock;
  }
  std::string pointer_type(std::size_t p) const {
    bool writes = false;
    for (std::size_t q = 0; q < site_.parameters.size(); ++q)
      writes |= variant_.views[q].same_as == variant_.views[p].same_as && role(q) != Role::kIn;
    return std::string("FERRY_GLOBAL ") + (writes ? "" : "const ") + stored_name(type(p)) + '*';
  }
  static std::string named(const char* prefix, std::size_t p) { return prefix + std::to_string(p); }

  void write_body() {
    Scope scope{site_.definition};
    const std::vector<std::string> generics = names_in(site_.definition.generics);
    for (std::size_t i = 0; i < generics.size(); ++i) scope.types[generics[i]] = site_.generics[i];
    out_ << "\nFERRY_FUNCTION void ferry_body(";
    for (std::size_t p = 0; p < site_.parameters.size(); ++p) {
      const std::string& name = program_.usages[p].name;
      out_ << translator_.type_name(type(p), memory(p)) << (is_result(role(p)) ? "* " : " ")
           << safe_name(name) << ", ";
      if (is_view(role(p))) scope.views[name] = {type(p), memory(p)};
      (is_result(role(p)) ? scope.results : scope.variables).insert(name);
    }
    for (const std::string& index : program_.indices) {
      out_ << "const long " << safe_name(index) << ", ";
      scope.variables.insert(index);
    }
    Tokens body = translator_.body_of(site_.definition);
    if (variant_.lanes > 1) split_loop(program_, body, variant_.lanes);
    out_ << "const int ferry_lane) {" << translator_.translate(body, scope) << '}';
  }

  void write_numbers() {
    out_ << "typedef struct {\n";
    for (int axis = 0; axis < site_.axes; ++axis)
      out_ << "long begin" << axis << ", extent" << axis << ";\n";
    if (program_.reduces) out_ << "long partials;\n";
    for (std::size_t p = 0; p < site_.parameters.size(); ++p) {
      Type element = type(p);
      element.rank = Type::kNoView;
      translator_.type_name(element);
      if (role(p) == Role::kValue) {
        out_ << stored_name(element) << " value" << p << " __attribute__((aligned(8)));\n";
        continue;
      }
      out_ << "long offset" << p;
      for (const char* const what : {", stride", ", extent"}) {
        for (int axis = 0; axis < type(p).rank; ++axis) out_ << what << p << '_' << axis;
      }
      out_ << ";\n";
    }
    out_ << "} ferry_numbers;\n";
  }

  void write_head() {
    out_ << "FERRY_ENTRY(" << variant_.most_threads << ") void " << entry_name(program_, variant_)
         << '(';
    for (std::size_t p = 0; p < site_.parameters.size(); ++p) {
      if (role(p) != Role::kValue)
        out_ << pointer_type(p) << (variant_.has_overlaps ? " p" : " __restrict__ p") << p << ", ";
    }
    if (program_.reduces) out_ << "FERRY_GLOBAL ulong* __restrict__ partials, ";
    out_ << "const ferry_numbers n";
    const bool has_copies = !copies_.empty() && !variant_.is_second_kernel;
    if (has_copies && !dialect_.is_cuda) out_ << ", __local ulong* copies";
    out_ << ") {\n";
    if (has_copies && dialect_.is_cuda) out_ << "extern __shared__ ulong copies[];\n";
    if (!results_.empty() && !variant_.walks)
      out_ << "FERRY_SHARED ulong board[" << variant_.most_threads << "];\n";
    out_
        << "const uint threads = FERRY_THREADS(x, 0) * FERRY_THREADS(y, 1) * FERRY_THREADS(z, 2);\n"
           "const uint thread = FERRY_THREAD(x, 0) + FERRY_THREADS(x, 0) * (FERRY_THREAD(y, 1) + "
           "FERRY_THREADS(y, 1) * FERRY_THREAD(z, 2));\n";
    // A buffer of OpenCL's has no address to add an offset to.
    for (std::size_t p = 0; p < site_.parameters.size() && !dialect_.is_cuda; ++p) {
      if (role(p) != Role::kValue) {
        out_ << 'p' << p << " = (" << pointer_type(p) << ")((FERRY_GLOBAL char*)p" << p
             << " + n.offset" << p << ");\n";
      }
    }
    for (const std::size_t p : results_) declare_result("r", p);
  }

  void declare_result(const char* prefix, std::size_t p) {
    out_ << computed_name(type(p)) << ' ' << prefix << p << " = "
         << identity_of(fold_of(role(p)), type(p)) << ";\n";
  }

  void write_views() {
    if (!copies_.empty()) out_ << "FERRY_LOCAL ulong* next_copy = copies;\n";
    for (const std::size_t p : views_) {
      const Variant::View& view = variant_.views[p];
      const std::string name = named("v", p);
      out_ << translator_.type_name(type(p), memory(p)) << ' ' << name << ";\n"
           << name << ".data = ";
      if (view.is_copied) {
        out_ << "(FERRY_LOCAL " << stored_name(type(p)) << "*)next_copy;\n";
      } else {
        out_ << 'p' << int{view.same_as} << ";\n";
      }
      if (view.vector > 1)
        out_ << "FERRY_ALIGNED(" << name << ".data, "
             << std::min<std::size_t>(16, view.vector * type(p).dtype.size) << ");\n";
      for (int axis = 0; axis < type(p).rank; ++axis) {
        out_ << name << ".extent[" << axis << "] = n.extent" << p << '_' << axis << "; " << name
             << ".stride[" << axis << "] = ";
        if (axis + 1 == type(p).rank && view.is_contiguous) {
          out_ << "1;\n";
        } else {
          // This changes nothing, but tells the compiler that the rows are aligned too.
          out_ << "n.stride" << p << '_' << axis << " & -" << int{view.vector} << ";\n";
        }
      }
      if (view.is_copied) {
        out_ << "const int size" << p << " = 1";
        for (int axis = 0; axis < type(p).rank; ++axis) out_ << " * n.extent" << p << '_' << axis;
        out_ << "; next_copy += (size" << p << " * " << type(p).dtype.size << " + 7) / 8;\n";
      }
    }
  }

  /// Starts a loop in which the block's threads share the elements of a copy.
  Fold for_each_in_copy(std::size_t p) {
    out_ << "for (int i = thread; i < size" << p << "; i += threads) ";
    return *program_.usages[p].accumulates;
  }

  void write_start_of_copies() {
    for (const std::size_t p : copies_) {
      const Fold fold = for_each_in_copy(p);
      out_ << 'v' << p << ".data[i] = " << identity_of(fold, type(p)) << ";\n";
    }
    if (!copies_.empty() && !variant_.walks) out_ << "FERRY_BARRIER;\n";
  }

  void write_end_of_copies() {
    if (!copies_.empty() && !variant_.walks) out_ << "FERRY_BARRIER;\n";
    for (const std::size_t p : copies_) {
      const Fold fold = for_each_in_copy(p);
      out_ << "if (v" << p << ".data[i] != " << identity_of(fold, type(p)) << ") "
           << translator_.atomic(fold, type(p), Memory::kGlobal) << "(p" << p << " + i, v" << p
           << ".data[i]);\n";
    }
  }

  /// Sets `nx`, `ny` and `nz`, the extents along the device's axes.
  void write_extents() {
    for (int axis = 0; axis < 3; ++axis) {
      out_ << "const long n" << kAxes[axis] << " = "
           << (axis < axes_ ? named("n.extent", site_.axes - 1 - axis) : "1")
           << (axis == kZ && site_.axes == 4 ? " * n.extent0;\n" : ";\n");
    }
  }

  /// The body at a point, whose coordinates are expressions. Its results go to `results`.
  void write_call(const std::array<std::string, 3>& point, const char* results = "&r") {
    out_ << "ferry_body(";
    for (std::size_t p = 0; p < site_.parameters.size(); ++p)
      out_ << (is_view(role(p)) ? "v" : role(p) == Role::kValue ? "n.value" : results) << p << ", ";
    if (site_.axes == 4) out_ << "n.begin0 + (" << point[kZ] << ") / n.extent1, ";
    for (int axis = axes_; axis-- > 0;) {
      const int vector = axis == kX && variant_.step == 1 ? variant_.unroll[kX] : 1;
      out_ << "(n.begin" << site_.axes - 1 - axis << " & -" << vector << ") + (" << point[axis]
           << (axis == kZ && site_.axes == 4 ? ") % n.extent1, " : "), ");
    }
    out_ << "FERRY_THREAD(x, 0) % " << int{variant_.lanes} << ");\n";
  }

  /// On a CPU. A sum is made of short ones, so that it stays accurate.
  void write_walk() {
    write_extents();
    out_ << "const long count = nx * ny * nz, each = (count + FERRY_BLOCKS(x, 0) - 1) / "
            "FERRY_BLOCKS(x, 0);\n"
            "const long end = min(count, each * (FERRY_BLOCK(x, 0) + 1));\n"
            "for (long at = each * FERRY_BLOCK(x, 0); at < end;) {\n";
    for (const std::size_t p : results_) declare_result("part", p);
    out_ << "for (const long stop = min(end, at + 4096); at < stop;) {\n"
            "const long row = at / nx, y = row % ny, z = row / ny;\n"
            "const long first = at - row * nx, last = min(nx, first + stop - at);\n"
            "for (long x = first; x < last; ++x) ";
    write_call({"x", "y", "z"}, "&part");
    out_ << "at += last - first;\n}\n";
    for (const std::size_t p : results_)
      out_ << fold_expression(fold_of(role(p)), named("r", p), named("part", p)) << ";\n";
    out_ << "}\n";
  }

  /// On a GPU. A thread whose points are all inside the range runs them with no test between, so
  /// that the compiler can start all their loads before the first store.
  void write_tiles() {
    write_extents();
    for (int axis = axes_; axis-- > 0;) write_loop_over_tiles(axis);
    const auto& unroll = variant_.unroll;
    const std::string step = std::to_string(variant_.step);
    const std::array<std::string, 3> point{"x + i * " + step, "y + j", "z + k"};
    if (unroll[kX] * unroll[kY] * unroll[kZ] == 1) {
      write_call({"x", "y", "z"});
    } else {
      out_ << "if (x + " << (unroll[kX] - 1) * variant_.step << " < nx";
      for (int axis = kY; axis < axes_; ++axis)
        out_ << " && " << kAxes[axis] << " + " << int{unroll[axis]} << " <= n" << kAxes[axis];
      for (const bool is_whole : {true, false}) {
        out_ << (is_whole ? ") {\n" : "} else {\n");
        for (int axis = axes_; axis-- > 0;) {
          const char counter = "ijk"[axis];
          out_ << "#pragma unroll" << (is_whole ? "" : " 1") << "\nfor (int " << counter << " = 0; "
               << counter << " < " << int{unroll[axis]}
               << (is_whole ? "" : " && " + point[axis] + " < n" + kAxes[axis]) << "; ++" << counter
               << ")\n";
        }
        write_call(point);
      }
      out_ << "}\n";
    }
    out_ << std::string(axes_, '}') << '\n';
  }

  /// Sets `x`, `y` or `z` to the thread's first point, and opens a brace.
  void write_loop_over_tiles(int axis) {
    const char name = kAxes[axis];
    const std::string which = std::string("(") + name + ", " + std::to_string(axis) + ')';
    const std::string lanes = axis == kX ? " / " + std::to_string(variant_.lanes) + ')' : ")";
    const int unroll = variant_.unroll[axis];
    const std::string tile =
        "(long)(FERRY_THREADS" + which + lanes + " * " + std::to_string(unroll);
    out_ << "long " << name << " = " << tile << " * FERRY_BLOCK" << which << " + (FERRY_THREAD"
         << which << lanes << " * " << (axis == kX && variant_.step != 1 ? 1 : unroll) << ";\n";
    if (variant_.repeats) {
      out_ << "for (; " << name << " < n" << name << "; " << name << " += " << tile
           << " * FERRY_BLOCKS" << which << ") {\n";
    } else {
      out_ << "if (" << name << " < n" << name << ") {\n";
    }
  }

  /// The `i`th result of block `block`.
  std::string partial(std::size_t i, const char* block) const {
    return "*(FERRY_GLOBAL " + computed_name(type(results_[i])) + "*)(partials + " +
           std::to_string(i) + " * n.partials + " + block + ')';
  }

  void write_folding_of_partials() {
    out_ << "#pragma unroll 4\nfor (long i = thread; i < n.partials; i += threads) {\n";
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const std::size_t p = results_[i];
      out_ << fold_expression(fold_of(role(p)), named("r", p), partial(i, "i")) << ";\n";
    }
    out_ << "}\n";
  }

  /// Folds the results of the block's threads, always in the same order, and stores them.
  void write_results() {
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const std::size_t p = results_[i];
      const std::string mine = named("r", p);
      if (!variant_.walks) {
        const std::string slot = "*(FERRY_LOCAL " + computed_name(type(p)) + "*)(board + thread";
        out_ << "FERRY_BARRIER; " << slot << ") = " << mine << ";\n"
             << "for (uint gap = " << variant_.most_threads / 2
             << "; gap > 0; gap /= 2) {\nFERRY_BARRIER;\n"
             << "if (thread < gap && thread + gap < threads) { "
             << fold_expression(fold_of(role(p)), mine, slot + " + gap)") << "; " << slot
             << ") = " << mine << "; }\n}\n";
      }
      out_ << "if (thread == 0) ";
      if (variant_.has_partials && !variant_.is_second_kernel) {
        out_ << partial(i,
                        "FERRY_BLOCK(x, 0) + FERRY_BLOCKS(x, 0) * (FERRY_BLOCK(y, 1) + "
                        "FERRY_BLOCKS(y, 1) * FERRY_BLOCK(z, 2))")
             << " = " << mine << ";\n";
      } else {
        out_ << "*p" << p << " = " << (is_packed(type(p)) ? "ferry_narrow_" + tag_of(type(p)) : "")
             << '(' << mine << ");\n";
      }
    }
  }

  const Program& program_;
  const Site& site_;
  const Variant& variant_;
  const Dialect& dialect_;
  Translator translator_;
  const int axes_;  // Of the device's three, those in use.
  std::vector<std::size_t> views_;
  std::vector<std::size_t> results_;
  std::vector<std::size_t> copies_;
  std::ostringstream out_;
};

}  // namespace

std::string entry_name(const Program& program, const Variant& variant) {
  return std::string("portable_") + program.site.definition.name +
         (variant.is_second_kernel ? "_results" : "");
}

std::string source_for(const Program& program, const Variant& variant, const Dialect& dialect) {
  return Writer(program, variant, dialect).run();
}

}  // namespace ferry::detail::portable
