// The parts of a variant's source that combine threads' values: results, and copies of views.
#include "ferry/kernels/detail/builtins.h"
#include "ferry/kernels/detail/draft.h"

namespace ferry::detail::portable {
namespace {

// The first word of `partials` counts the blocks that have ended, so that the last block can fold
// all their results. That word comes from the memory pool with any contents, and clearing it would
// cost another launch. So while it is in use, its upper 47 bits hold `kMark`. A block that finds no
// mark there sets the mark and a count of zero, and the last block erases both. The mark is a
// signalling NaN that no computation produces; random bits would match once in 10^14 launches.
constexpr char kMark[] = "0x7FF49E3779BA0000UL";
constexpr char kCountBits[] = "0x1FFFFUL";

std::string named(const char* prefix, std::size_t p) { return prefix + std::to_string(p); }

bool last_block_folds(const Draft& draft) {
  return draft.variant.has_partials && draft.translator.dialect().is_nvidia;
}

/// Where a block leaves the `i`th result. Volatile reads pass over a multiprocessor's own cache,
/// so only the writer needs a fence.
std::string partial(const Draft& draft, std::size_t i, const char* block) {
  return "*(volatile FERRY_GLOBAL " + computed_name(draft.type(draft.results[i])) +
         "*)(partials + 1 + " + std::to_string(i) + " * n.partials + " + block + ')';
}

/// An element of `board`, the array in shared memory through which a block's threads exchange
/// partial results. It has the type of result `p`.
std::string on_board(const Draft& draft, std::size_t p, const char* index) {
  return "*(FERRY_LOCAL " + computed_name(draft.type(p)) + "*)(board + " + index + ')';
}

/// Each round halves the threads that hold a part. It suits any device and any size of block.
void write_fold_by_halves(Draft& draft, std::size_t p) {
  const std::string mine = named("r", p);
  const std::string store = on_board(draft, p, "thread") + " = " + mine + ";\n";
  draft.out << "FERRY_BARRIER; " << store
            << "#pragma unroll\nfor (uint gap = " << draft.variant.most_threads / 2
            << "; gap > 0; gap /= 2) {\n"
            << "FERRY_BARRIER;\nif (thread < gap && thread + gap < threads) { "
            << fold_expression(fold_of(draft.role(p)), mine, on_board(draft, p, "thread + gap"))
            << "; " << store << "}\n}\n";
}

void write_fold_of_warp(Draft& draft, std::size_t p) {
  const std::string type = computed_name(draft.type(p));
  const bool is_real = type == "float" || type == "double";
  const std::string carrier = is_real ? type : draft.type(p).dtype.size == 8 ? "ulong" : "uint";
  draft.out << "#pragma unroll\nfor (int gap = 16; gap > 0; gap /= 2) {\n"
            << "const " << type << " other = ferry_from_lane((" << carrier << ")r" << p
            << ", 32, gap);\n"
            << fold_expression(fold_of(draft.role(p)), named("r", p), "other") << ";\n}\n";
}

/// Folds within each warp by shuffles, and then across warps. That needs fewer barriers than
/// folding by halves, which shows in the time of a short reduction.
void write_fold_by_warps(Draft& draft, std::size_t p) {
  write_fold_of_warp(draft, p);
  // The first warp may still be reading the board for the result before.
  if (p != draft.results[0]) draft.out << "FERRY_BARRIER;\n";
  draft.out << "if (thread % 32 == 0) " << on_board(draft, p, "thread / 32") << " = r" << p
            << ";\nFERRY_BARRIER;\n"
            << "if (thread < 32) {\nr" << p << " = thread < threads / 32 ? "
            << on_board(draft, p, "thread") << " : "
            << identity_of(fold_of(draft.role(p)), draft.type(p)) << ";\n";
  write_fold_of_warp(draft, p);
  draft.out << "}\n";
}

/// Leaves the block's results with its first thread. The order is always the same.
void write_fold_of_block(Draft& draft) {
  if (draft.variant.walks || draft.results.empty()) return;
  if (draft.translator.dialect().is_nvidia) {
    draft.out << "if (threads % 32 == 0) {\n";
    for (const std::size_t p : draft.results) write_fold_by_warps(draft, p);
    draft.out << "} else ";
  }
  draft.out << "{\n";
  for (const std::size_t p : draft.results) write_fold_by_halves(draft, p);
  draft.out << "}\n";
}

void write_stores(Draft& draft) {
  for (const std::size_t p : draft.results) {
    const Type& type = draft.type(p);
    draft.out << "if (thread == 0) *p" << p << " = "
              << (is_packed(type) ? "ferry_narrow_" + tag_of(type) : "") << "(r" << p << ");\n";
  }
}

/// An element's copies lie side by side, so threads with different ones use different memory banks.
void write_start_of_copy(Draft& draft, std::size_t p) {
  const Type& type = draft.type(p);
  const int copies = draft.variant.views[p].copies;
  const std::string pointer = "FERRY_LOCAL " + stored_name(type) + '*';
  draft.out << "const int size" << p << " = 1";
  for (int axis = 0; axis < type.rank; ++axis) draft.out << " * n.extent" << p << '_' << axis;
  draft.out << ";\n"
            << pointer << " const c" << p << " = (" << pointer << ")next_copy;\n"
            << "next_copy += (size" << p << " * " << type.dtype.size << " + 7) / 8 * " << copies
            << ";\n"
            // Adding the thread's offset here, in bytes, saves an instruction in each atomic.
            << 'v' << p << ".data = (" << pointer << ")((FERRY_LOCAL char*)c" << p << " + thread % "
            << copies << " * " << type.dtype.size << ");\n"
            << "for (int i = thread; i < size" << p << " * " << copies << "; i += threads) c" << p
            << "[i] = " << identity_of(*draft.program.usages[p].accumulates, type) << ";\n";
}

void write_end_of_copy(Draft& draft, std::size_t p) {
  const Type& type = draft.type(p);
  const Fold fold = *draft.program.usages[p].accumulates;
  const std::string copies = std::to_string(draft.variant.views[p].copies);
  const std::string identity = identity_of(fold, type);
  draft.out << "for (int i = thread; i < size" << p << "; i += threads) {\n"
            << computed_name(type) << " all = " << identity << ";\n"
            << "for (uint c = 0; c < " << copies << "; ++c) "
            << fold_expression(
                   fold, "all",
                   named("c", p) + "[i * " + copies + " + (c + thread) % " + copies + ']')
            << ";\n"
            << "if (all != " << identity << ") "
            << draft.translator.atomic(fold, type, Memory::kGlobal) << "(p" << p
            << " + i, all);\n}\n";
}

void write_barrier_for_copies(Draft& draft) {
  if (!draft.copied.empty() && !draft.variant.walks) draft.out << "FERRY_BARRIER;\n";
}

}  // namespace

void write_identities(Draft& draft, const char* prefix) {
  for (const std::size_t p : draft.results) {
    draft.out << computed_name(draft.type(p)) << ' ' << prefix << p << " = "
              << identity_of(fold_of(draft.role(p)), draft.type(p)) << ";\n";
  }
}

void write_folds(Draft& draft, const char* prefix) {
  for (const std::size_t p : draft.results)
    draft.out << fold_expression(fold_of(draft.role(p)), named("r", p), named(prefix, p)) << ";\n";
}

void write_start_of_folds(Draft& draft) {
  if (!draft.results.empty() && !draft.variant.walks)
    draft.out << "FERRY_SHARED ulong board[" << draft.variant.most_threads << " + 1];\n";
  write_identities(draft, "r");
  if (last_block_folds(draft))
    draft.out << "const ulong seen = thread == 0 ? ferry_exchange(partials, 0UL, " << kMark
              << ") : 0;\n";
  if (!draft.copied.empty()) draft.out << "FERRY_LOCAL ulong* next_copy = copies;\n";
  for (const std::size_t p : draft.copied) write_start_of_copy(draft, p);
  write_barrier_for_copies(draft);
}

void write_end_of_folds(Draft& draft) {
  std::ostream& out = draft.out;
  write_barrier_for_copies(draft);
  for (const std::size_t p : draft.copied) write_end_of_copy(draft, p);
  write_fold_of_block(draft);
  if (!draft.variant.has_partials) return write_stores(draft);
  out << "const uint block = FERRY_BLOCK(x, 0) + FERRY_BLOCKS(x, 0) * (FERRY_BLOCK(y, 1) + "
         "FERRY_BLOCKS(y, 1) * FERRY_BLOCK(z, 2));\n";
  for (std::size_t i = 0; i < draft.results.size(); ++i)
    out << "if (thread == 0) " << partial(draft, i, "block") << " = r" << draft.results[i] << ";\n";
  if (!last_block_folds(draft)) return;
  const std::string count = "board[" + std::to_string(draft.variant.most_threads) + ']';
  out << "if (thread == 0) {\n"
      << "if (seen != 0 && (seen & ~" << kCountBits << ") != " << kMark
      << ") ferry_exchange(partials, seen, " << kMark << ");\n"
      << "FERRY_FENCE;\n"
      << count << " = " << draft.translator.atomic(Fold::kSum, {DType::kUInt64}, Memory::kGlobal)
      << "(partials, 1) & " << kCountBits << ";\n"
      << "}\nFERRY_BARRIER;\n"
      << "if (" << count << " + 1 == n.partials) {\n"
      << "if (thread == 0) *partials = 0;\n";
  write_identities(draft, "r");
  write_last_fold(draft);
  out << "}\n";
}

void write_last_fold(Draft& draft) {
  draft.out << "#pragma unroll 4\nfor (uint i = thread; i < n.partials; i += threads) {\n";
  for (std::size_t i = 0; i < draft.results.size(); ++i) {
    const std::size_t p = draft.results[i];
    draft.out << "const " << computed_name(draft.type(p)) << " part" << p << " = "
              << partial(draft, i, "i") << ";\n";
  }
  write_folds(draft, "part");
  draft.out << "}\n";
  write_fold_of_block(draft);
  write_stores(draft);
}

}  // namespace ferry::detail::portable
