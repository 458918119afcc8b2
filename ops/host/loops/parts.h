// What the files of one instruction set's loops share.
#pragma once

#include <bit>
#include <limits>
#include <type_traits>
#include <utility>

#include "ferry/ops/host/loops.h"

#define FERRY_JOIN_NOW(a, b) a##b
#define FERRY_JOIN(a, b) FERRY_JOIN_NOW(a, b)
/// A name that differs for each instruction set.
#define FERRY_BUILT(suffix) FERRY_JOIN(FERRY_BUILD, suffix)

namespace ferry::ops::cpu {

Step FERRY_BUILT(_step)(Op op, Type type, Type operand, Stored stored);
/// Of those that `Eigen` or the C library computes. `type` is floating-point.
Step FERRY_BUILT(_function)(Op op, Type type);
const Moves& FERRY_BUILT(_moves)(Stored stored);
/// `kRound` and `kTruncate`.
Step FERRY_BUILT(_narrowing)(Op op, Type operand, Stored stored);
const Fold& FERRY_BUILT(_fold)(Op op, Type operand);
RowProduct FERRY_BUILT(_row_product)(Stored stored);
RowLoop FERRY_BUILT(_rows)(RowOperation operation);
std::remove_pointer_t<CopyRuns> FERRY_BUILT(_copy_runs);
std::remove_pointer_t<Weigh> FERRY_BUILT(_weigh);

namespace {  // NOLINT(misc-anonymous-namespace-in-header): each build must have its own copy

using std::int64_t;
using std::uint64_t;
using Truth = std::uint8_t;

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int kCount>
using Vector [[gnu::vector_size(kCount * sizeof(T))]] = T;

constexpr int kLanes = kVectorBytes / sizeof(float);
using Floats = Vector<float, kLanes>;

/// A whole vector, from any address.
template <class Lane, class Given>
[[gnu::always_inline]] inline auto load_as(const Given* from) {
  Vector<Lane, kVectorBytes / sizeof(Lane)> values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}

inline Floats load(const float* from) { return load_as<float>(from); }
inline void store(float* to, Floats values) { __builtin_memcpy(to, &values, sizeof values); }

/// Joins the two halves of a vector until one lane is left.
template <class Lanes, class Join>
[[gnu::always_inline]] inline auto fold_lanes(Lanes x, Join join) {
  constexpr std::size_t kHalf = sizeof x / sizeof x[0] / 2;
  if constexpr (kHalf == 1) {
    return join(x[0], x[1]);
  } else {
    return [&]<std::size_t... kLane>(std::index_sequence<kLane...>) {
      return fold_lanes(join(__builtin_shufflevector(x, x, kLane...),
                             __builtin_shufflevector(x, x, (kLane + kHalf)...)),
                        join);
    }(std::make_index_sequence<kHalf>());
  }
}

/// Joins elements [`i`, `end`), of which `term(i)` gives a vector. `end` is at least one vector.
/// `start` changes nothing that it is joined with.
template <class Lane, class Term, class Join>
[[gnu::always_inline]] inline Lane fold_vectors(int64_t i, int64_t end, Lane start, Term term,
                                                Join join) {
  constexpr int kCount = kVectorBytes / sizeof(Lane);
  using Lanes = Vector<Lane, kCount>;
  const Lanes none = Lanes() + start;
  Lanes numbers;
  for (int k = 0; k < kCount; ++k) numbers[k] = static_cast<Lane>(k);
  // Several vectors, so that one step need not wait for the one before.
  Lanes lanes[4] = {none, none, none, none};
  for (; i + 4 * kCount <= end; i += 4 * kCount) {
    for (int k = 0; k < 4; ++k) lanes[k] = join(lanes[k], term(i + k * kCount));
  }
  for (; i + kCount <= end; i += kCount) lanes[0] = join(lanes[0], term(i));
  // The last vector ends with the run, and its lanes that were taken already are left out.
  if (i < end)
    lanes[1] =
        join(lanes[1], numbers < static_cast<Lane>(kCount - (end - i)) ? none : term(end - kCount));
  return fold_lanes(join(join(lanes[0], lanes[1]), join(lanes[2], lanes[3])), join);
}

/// Returns `action(T())`, for the C++ type of a tile's values.
template <class Action>
decltype(auto) with_type(Type type, Action action) {
  switch (type) {
    case Type::kBool:  // NOLINT(bugprone-branch-clone): the types differ
      return action(Truth());
    case Type::kInt:
      return action(int64_t());
    case Type::kUInt:
      return action(uint64_t());
    case Type::kFloat:
      return action(float());
    case Type::kDouble:
      break;
  }
  return action(double());
}

/// The step that applies `Function`, a lambda with no captures, to operands of these types.
template <class Function, class X, class... Rest>
void each(int64_t count, void* out, const void* x, const void* y, const void* z) {
  using Out = decltype(Function()(X(), Rest()...));
  using Last = decltype((X(), ..., Rest()));
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const X first = static_cast<const X*>(x)[i];
    if constexpr (sizeof...(Rest) == 0) {
      static_cast<Out*>(out)[i] = Function()(first);
    } else if constexpr (sizeof...(Rest) == 1) {
      static_cast<Out*>(out)[i] = Function()(first, static_cast<const Last*>(y)[i]);
    } else {
      static_cast<Out*>(out)[i] =
          Function()(first, static_cast<const Last*>(y)[i], static_cast<const Last*>(z)[i]);
    }
  }
}

template <class... Operands, class Function>
constexpr Step step_of(Function /*function*/) {
  return each<Function, Operands...>;
}

}  // namespace
}  // namespace ferry::ops::cpu
