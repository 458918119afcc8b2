// Sums and extremes of the rows of tiles.
#include "ferry/ops/host/loops/parts.h"

namespace ferry::ops::cpu {
namespace {

// A rule's `combine` takes numbers or vectors of them. `Lane` is what a vector holds, and `Partial`
// what is kept for a row.

template <class T>
struct Sum {
  using Value = T;
  // Floats add up in double precision. Unsigned sums wrap around, with the bits of signed ones.
  using Partial = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  using Lane = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  static constexpr Partial kStart = 0;
  static auto combine(auto x, auto y) { return x + y; }
};

/// NaN beats every number.
template <class T, bool kIsMax>
struct Extreme {
  using Value = T;
  using Partial = T;
  using Lane = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::lowest();
  static constexpr T kStart = kIsMax ? kLowest : kHighest;

  // NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself
  static auto combine(auto x, auto y) {
    const auto further = (kIsMax ? y > x : y < x) ? y : x;
    return y != y ? y : further;
  }
  static bool beats(T x, int64_t x_at, T y, int64_t y_at) {
    const bool is_tie = (x == y) | ((x != x) & (y != y));
    return is_tie ? x_at < y_at : (kIsMax ? x > y : x < y) | (x != x);
  }
  // NOLINTEND(misc-redundant-expression)
};

template <class Rule>
[[gnu::always_inline]] inline typename Rule::Partial fold_run(int64_t count,
                                                              const typename Rule::Value* x) {
  using Lane = typename Rule::Lane;
  constexpr int kCount = kVectorBytes / sizeof(Lane);
  typename Rule::Partial result = Rule::kStart;
  if (count < kCount) {
    for (int64_t i = 0; i < count; ++i)
      result = Rule::combine(result, static_cast<decltype(result)>(x[i]));
    return result;
  }
  for (int64_t i = 0, end = 0; i < count; i = end) {
    // Each lane adds only a few values before its sum moves to the result, which has more
    // precision.
    end = count - i > 64 * kCount ? i + 64 * kCount : count;
    const Lane part = fold_vectors(
        i, end, static_cast<Lane>(Rule::kStart), [x](int64_t at) { return load_as<Lane>(x + at); },
        [](auto left, auto right) { return Rule::combine(left, right); });
    result = Rule::combine(result, static_cast<decltype(result)>(part));
  }
  return result;
}

template <class Rule, bool kFindsPosition>
struct Folding {
  using Value = typename Rule::Value;
  using Partial = typename Rule::Partial;

  [[gnu::always_inline]] static void take(Partials partials, int64_t i, Partial value, int64_t at) {
    Partial& kept = static_cast<Partial*>(partials.values)[i];
    if constexpr (kFindsPosition) {
      const bool wins = Rule::beats(value, at, kept, partials.positions[i]);
      kept = wins ? value : kept;
      partials.positions[i] = wins ? at : partials.positions[i];
    } else {
      kept = Rule::combine(kept, value);
    }
  }

  static void start(int64_t count, Partials partials) {
    for (int64_t i = 0; i < count; ++i) static_cast<Partial*>(partials.values)[i] = Rule::kStart;
    for (int64_t i = 0; kFindsPosition && i < count; ++i) partials.positions[i] = INT64_MAX;
  }

  static void along(int64_t rows, int64_t columns, const void* tile, Positions positions,
                    Partials partials) {
    for (int64_t row = 0; row < rows; ++row) {
      const Value* const x = static_cast<const Value*>(tile) + row * columns;
      const Partial value = fold_run<Rule>(columns, x);
      int64_t column = 0;
      if constexpr (kFindsPosition) {
        // Most tiles of a long row cannot win, and need no search.
        if (!Rule::beats(value, positions.first, static_cast<Partial*>(partials.values)[row],
                         partials.positions[row]))
          continue;
        // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
        while (x[column] != value && x[column] == x[column]) ++column;
      }
      take(partials, row, value, positions.first + column * positions.stride);
    }
  }

  static void across(int64_t count, int64_t width, const void* tile, Positions positions,
                     Partials partials) {
    for (int64_t first = 0; first < count; first += width, positions.first += positions.stride) {
      const Value* const x = static_cast<const Value*>(tile) + first;
      const int64_t run = count - first < width ? count - first : width;
#pragma omp simd
      for (int64_t i = 0; i < run; ++i)
        take(partials, i, static_cast<Partial>(x[i]), positions.first);
    }
  }

  static void merge(int64_t count, Partials others, int64_t first, Partials partials) {
    for (int64_t i = 0; i < count; ++i) {
      take(partials, i, static_cast<const Partial*>(others.values)[first + i],
           kFindsPosition ? others.positions[first + i] : 0);
    }
  }

  static void finish(int64_t count, Partials partials, void* tile) {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kFindsPosition) {
        static_cast<int64_t*>(tile)[i] = partials.positions[i];
      } else {
        static_cast<Value*>(tile)[i] =
            static_cast<Value>(static_cast<Partial*>(partials.values)[i]);
      }
    }
  }

  static constexpr Fold kFold{start, along, across, merge, finish};
};

}  // namespace

const Fold& FERRY_BUILT(_fold)(Op op, Type operand) {
  return *with_type(operand, [&]<class Given>(Given) {
    // Truth values have been converted by now.
    using T = std::conditional_t<std::is_same_v<Given, Truth>, int64_t, Given>;
    return op == Op::kSum      ? &Folding<Sum<T>, false>::kFold
           : op == Op::kMax    ? &Folding<Extreme<T, true>, false>::kFold
           : op == Op::kMin    ? &Folding<Extreme<T, false>, false>::kFold
           : op == Op::kArgmax ? &Folding<Extreme<T, true>, true>::kFold
                               : &Folding<Extreme<T, false>, true>::kFold;
  });
}

}  // namespace ferry::ops::cpu
