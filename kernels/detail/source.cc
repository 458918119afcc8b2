#include "ferry/kernels/detail/source.h"

#include "ferry/kernels/detail/draft.h"
#include "ferry/kernels/detail/rewrite.h"
#include "ferry/kernels/detail/split_loop.h"
#include "ferry/kernels/detail/text.h"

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

void write_body(Draft& draft) {
  const Program& program = draft.program;
  Scope scope{draft.site.definition};
  const std::vector<std::string> generics = names_in(draft.site.definition.generics);
  for (std::size_t i = 0; i < generics.size(); ++i)
    scope.types[generics[i]] = draft.site.generics[i];
  draft.out << "\nFERRY_FUNCTION void ferry_body(";
  for (std::size_t p = 0; p < program.usages.size(); ++p) {
    const std::string& name = program.usages[p].name;
    const bool is_address = is_result(draft.role(p));
    draft.out << draft.translator.type_name(draft.type(p), draft.memory(p))
              << (is_address ? "* " : " ") << safe_name(name) << ", ";
    if (is_view(draft.role(p)))
      scope.views[name] = {draft.type(p), draft.memory(p), draft.variant.views[p].chunk};
    (is_address ? scope.results : scope.variables).insert(name);
  }
  for (const std::string& index : program.indices) {
    draft.out << "const long " << safe_name(index) << ", ";
    scope.variables.insert(index);
  }
  Tokens body = draft.translator.body_of(draft.site.definition);
  if (draft.variant.passes > 1)
    split_loop(program, body, draft.variant.lanes, draft.variant.passes);
  draft.out << "const int ferry_lane) {" << draft.translator.translate(body, scope) << '}';
}

void write_numbers(Draft& draft) {
  std::ostream& out = draft.out;
  out << "typedef struct {\n";
  for (int axis = 0; axis < draft.site.axes; ++axis)
    out << "long begin" << axis << ", extent" << axis << ";\n";
  if (draft.program.reduces) out << "long partials;\n";
  for (std::size_t p = 0; p < draft.site.parameters.size(); ++p) {
    const Type& type = draft.type(p);
    if (type.record) draft.translator.record(*type.record);
    if (draft.role(p) == Role::kValue) {
      // A value is passed as an array of `long`, because every driver aligns that alike, and OpenCL
      // refuses an argument with a `bool` in it.
      out << "long value" << p << '[' << (type.dtype.size + 7) / 8 << "];\n";
      continue;
    }
    out << "long offset" << p;
    for (int axis = 0; axis < type.rank; ++axis)
      out << ", stride" << p << '_' << axis << ", extent" << p << '_' << axis;
    out << ";\n";
  }
  out << "} ferry_numbers;\n";
}

void write_head(Draft& draft) {
  std::ostream& out = draft.out;
  const bool is_cuda = draft.translator.dialect().is_cuda;
  Text offsets;
  out << "FERRY_ENTRY(" << draft.variant.most_threads << ") void "
      << entry_name(draft.program, draft.variant) << '(';
  for (std::size_t p = 0; p < draft.site.parameters.size(); ++p) {
    if (draft.role(p) == Role::kValue) continue;
    const std::string pointer = std::string("FERRY_GLOBAL ") +
                                (draft.is_written(p) ? "" : "const ") + stored_name(draft.type(p)) +
                                '*';
    out << pointer << (draft.variant.has_overlaps ? " p" : " __restrict__ p") << p << ", ";
    offsets << 'p' << p << " = (" << pointer << ")((FERRY_GLOBAL char*)p" << p << " + n.offset" << p
            << ");\n";
  }
  if (draft.program.reduces) out << "FERRY_GLOBAL ulong* partials, ";
  out << "const ferry_numbers n";
  const bool has_copies = !draft.copied.empty();
  if (is_cuda) {
    out << ") {\n" << (has_copies ? "extern __shared__ ulong copies[];\n" : "");
  } else {
    // The host cannot add an offset to one of OpenCL's buffers.
    out << (has_copies ? ", __local ulong* copies" : "") << ") {\n" << offsets.str();
  }
  if (draft.variant.width == draft.variant.most_threads) {
    // A constant block size lets the compiler drop one of the two ways to fold a block's results.
    out << "const uint threads = " << draft.variant.width << ", thread = FERRY_THREAD(x, 0);\n";
    return;
  }
  out << "const uint threads = FERRY_THREADS(x, 0) * FERRY_THREADS(y, 1) * FERRY_THREADS(z, 2);\n"
         "const uint thread = FERRY_THREAD(x, 0) + FERRY_THREADS(x, 0) * (FERRY_THREAD(y, 1) + "
         "FERRY_THREADS(y, 1) * FERRY_THREAD(z, 2));\n";
}

void write_value(Draft& draft, std::size_t p) {
  draft.out << stored_name(draft.type(p)) << " value" << p << "; FERRY_COPY(&value" << p
            << ", n.value" << p << ", sizeof value" << p << ");\n";
}

/// The data of a view that is copied or staged is set later.
void write_view(Draft& draft, std::size_t p) {
  std::ostream& out = draft.out;
  const Variant::View& view = draft.variant.views[p];
  const int rank = draft.type(p).rank;
  out << draft.translator.type_name(draft.type(p), draft.memory(p)) << " v" << p << ";\n";
  if (draft.memory(p) == Memory::kGlobal)
    out << 'v' << p << ".data = p" << int{view.same_as} << ";\n";
  for (int axis = 0; axis < rank; ++axis) {
    const std::string suffix = std::to_string(p) + '_' + std::to_string(axis);
    out << "const long stride" << suffix << " = "
        << (axis + 1 == rank && view.is_contiguous ? "1" : "n.stride" + suffix) << ";\n"
        << 'v' << p << ".origin[" << axis << "] = 0;\n"
        << 'v' << p << ".extent[" << axis << "] = n.extent" << suffix << ";\n"
        << 'v' << p << ".stride[" << axis << "] = stride" << suffix << " * "
        << (view.is_staged ? 0 : std::max<int>(view.copies, 1)) << ";\n";
  }
}

}  // namespace

Draft::Draft(const Program& its_program, const Variant& its_variant, const Dialect& dialect)
    : program(its_program), site(program.site), variant(its_variant), translator(program, dialect) {
  for (std::size_t p = 0; p < site.parameters.size(); ++p) {
    const Variant::View& view = variant.views[p];
    if (is_view(role(p))) views.push_back(p);
    if (is_result(role(p))) results.push_back(p);
    if (view.copies != 0) copied.push_back(p);
    if (view.is_staged && view.same_as == p) staged.push_back(p);
  }
}

Memory Draft::memory(std::size_t p) const {
  if (variant.views[p].is_staged) return Memory::kThread;
  if (variant.views[p].copies == 0) return Memory::kGlobal;
  return variant.walks ? Memory::kUnshared : Memory::kBlock;
}

bool Draft::is_written(std::size_t p) const {
  for (std::size_t q = 0; q < site.parameters.size(); ++q) {
    if (variant.views[q].same_as == variant.views[p].same_as && role(q) != Role::kIn) return true;
  }
  return false;
}

std::string entry_name(const Program& program, const Variant& variant) {
  return std::string("portable_") + program.site.definition.name +
         (variant.is_second_kernel ? "_results" : "");
}

std::vector<std::string> options_for(const Dialect& dialect) {
  // Some drivers print their warnings. NVRTC takes a struct's members for the host's by default.
  if (!dialect.is_cuda) return {"-w"};
  return {"-w", "-std=c++20", "-default-device"};
}

std::string source_for(const Program& program, const Variant& variant, const Dialect& dialect) {
  Draft draft(program, variant, dialect);
  if (!variant.is_second_kernel) write_body(draft);
  draft.out << "\n#line 1 \"ferry_entry\"\n";
  write_numbers(draft);
  write_head(draft);
  if (variant.is_second_kernel) {
    write_start_of_folds(draft);
    write_last_fold(draft);
  } else {
    for (std::size_t p = 0; p < draft.site.parameters.size(); ++p) {
      if (draft.role(p) == Role::kValue) write_value(draft, p);
      if (is_view(draft.role(p))) write_view(draft, p);
    }
    write_start_of_folds(draft);
    write_loops(draft);
    write_end_of_folds(draft);
  }
  return std::string(dialect.is_nvidia ? "#define FERRY_NVIDIA\n" : "") +
         (dialect.is_cuda ? kCudaPrelude : kOpenClPrelude) + kCommonPrelude +
         draft.translator.support() + draft.out.str() + "}\n";
}

}  // namespace ferry::detail::portable
