#include "ferry/kernels/detail/atomics.h"

#include "ferry/kernels/detail/builtins.h"
#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
namespace {

/// The source of a compare-and-swap loop. Devices swap only 32 or 64 bits, so a smaller element is
/// changed within the word that holds it.
std::string exchange_loop(Fold fold, const Type& type, const std::string& space) {
  const std::string computed = computed_name(type);
  const std::string word = type.dtype.size == 8 ? "ulong" : "uint";
  const bool is_real = computed == "float" || computed == "double";
  std::string read = is_real ? "as_" + computed : '(' + computed + ')';
  std::string write = is_real ? "as_" + word : '(' + word + ')';
  if (is_packed(type)) {
    read = "ferry_widen_" + tag_of(type);
    write = "(uint)ferry_narrow_" + tag_of(type);
  }
  const std::string mask = std::to_string(~std::uint64_t{0} >> (64 - 8 * type.dtype.size)) + "UL";
  return "const uint skip = " + std::string(type.dtype.size < 4 ? "(ulong)at & 3" : "0") + ";\n" +
         space + word + "* const word = (" + space + word + "*)((" + space + "char*)at - skip);\n" +
         "const " + word + " mask = " + mask + " << 8 * skip;\n" + "for (" + word +
         " seen = *(volatile " + space + word + "*)word;;) {\n" + "  const " + computed +
         " old = " + read + "((seen & mask) >> 8 * skip);\n" + "  " + computed + " next = old; " +
         fold_expression(fold, "next", "value") + ";\n" + "  const " + word +
         " wanted = (seen & ~mask) | (" + write + "(next) << 8 * skip & mask);\n" + "  const " +
         word + " before = seen;\n" + "  if (wanted == before) return old;\n" +
         "  seen = ferry_exchange(word, before, wanted);\n" +
         "  if (seen == before) return old;\n}\n";
}

}  // namespace

const char* space_of(Memory memory) {
  return memory == Memory::kGlobal   ? "FERRY_GLOBAL "
         : memory == Memory::kThread ? ""
                                     : "FERRY_LOCAL ";
}

std::string atomic_name(Fold fold, const Type& type, Memory memory) {
  return std::string("ferry_atomic_") + name_of(fold) +
         (is_packed(type) ? '_' + tag_of(type) : "") +
         (memory == Memory::kGlobal ? "" : "_in_block");
}

std::string define_atomic(Fold fold, const Type& type, Memory memory) {
  const std::string space = space_of(memory);
  const std::string computed = computed_name(type);
  std::string body = exchange_loop(fold, type, space);
  if (memory == Memory::kUnshared) {
    body = "const " + computed + " old = *at; " + fold_expression(fold, "*at", "value") +
           "; return old;\n";
  } else if (type.dtype.size >= 4 && type.dtype.kind != DType::Kind::kFloat) {
    body = std::string("return FERRY_INTEGER_ATOMIC_") + name_of(fold) + '(' + computed +
           ", at, value);\n";
  } else if (type.dtype.size >= 4 && fold == Fold::kSum) {
    body = "#ifdef FERRY_ADD_" + computed + '\n' + computed + " old; FERRY_ADD_" + computed +
           (memory == Memory::kGlobal ? "(\"global\"" : "(\"shared\"") +
           ", at, value, old); return old;\n#else\n" + body + "#endif\n";
  }
  const std::string function = "FERRY_FUNCTION " + computed + ' ' +
                               atomic_name(fold, type, memory) + '(' + space + stored_name(type) +
                               "* at, " + computed + " value) {\n" + body + "}\n";
  // 64-bit atomics are an OpenCL extension. The `#if` leaves this function out where the extension
  // is missing, so that only a body that calls the function fails to compile.
  return type.dtype.size < 8 || memory == Memory::kUnshared
             ? function
             : "#if defined(cl_khr_int64_extended_atomics) || defined(FERRY_NVIDIA)\n" + function +
                   "#endif\n";
}

}  // namespace ferry::detail::portable
