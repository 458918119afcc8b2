// Softmax and layer norm of whole rows, with several steps fused in each loop. They compute what
// the formulas in softmax.cc and norms.cc do, which say why.
#include "ferry/ops/host/loops/parts.h"

namespace ferry::ops::cpu {
namespace {

/// A long row is taken in runs of this many, except that the last may be a little longer.
constexpr int64_t kRun = 2048;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Runs of an operand as floats: where they lie, or if it has 16 bits, in a tile.
class Runs {
 public:
  explicit Runs(const RowWork::Operand& operand)
      : data_(static_cast<char*>(operand.data)),
        moves_(operand.stored == Stored::kFloat32 ? nullptr
                                                  : &FERRY_BUILT(_moves)(operand.stored)) {}

  bool is_wide() const { return moves_ == nullptr; }

  const float* read(int64_t first, int64_t count) {
    if (!is_wide() && held_ != first) moves_->load(data_ + 2 * first, {1, count, 0, 1}, tile_);
    held_ = first;
    return room(first);
  }

  /// Where to put a run, before `write`.
  float* room(int64_t first) { return is_wide() ? reinterpret_cast<float*>(data_) + first : tile_; }
  void write(int64_t first, int64_t count) {
    if (!is_wide()) moves_->store(tile_, {1, count, 0, 1}, data_ + 2 * first);
  }

 private:
  char* data_;
  const Moves* moves_;
  int64_t held_ = -1;
  alignas(64) float tile_[kRun + kShortestFusedRow];
};

/// Calls `action(first, count)` for runs of at least one vector.
template <class Action>
[[gnu::always_inline]] inline void each_run(int64_t columns, Action action) {
  for (int64_t first = 0, count = 0; first < columns; first += count) {
    count = columns - first < kRun + kShortestFusedRow ? columns - first : kRun;
    action(first, count);
  }
}

/// Sets each vector of `out` to `value(i)`, which may read `out` there.
template <class Value>
[[gnu::always_inline]] inline void fill(int64_t count, float* out, Value value) {
  // The last vector overlaps the one before, so it is computed while that is unchanged.
  const Floats last = value(count - kLanes);
#pragma GCC unroll 2
  for (int64_t i = 0; i + kLanes < count; i += kLanes) store(out + i, value(i));
  store(out + count - kLanes, last);
}

template <class Term>
[[gnu::always_inline]] inline double sum_of(int64_t count, Term term) {
  return fold_vectors(0, count, 0.0F, term, [](auto x, auto y) { return x + y; });
}

/// It may miss a NaN, which the row's sums then bring out.
template <class Term>
[[gnu::always_inline]] inline float largest_of(float known, int64_t count, Term term) {
  return fold_vectors(0, count, known, term, [](auto x, auto y) { return x > y ? x : y; });
}

/// Sets `powers` to exp(x - base), and returns their sum.
double exponentiate(int64_t count, const float* x, float base, float* powers) {
  fill(count, powers, [=](int64_t i) { return load(x + i) - base; });
  FERRY_BUILT(_function)(Op::kExp, Type::kFloat)(count, powers, powers, nullptr, nullptr);
  return sum_of(count, [=](int64_t i) { return load(powers + i); });
}

void softmax(const RowWork& work, int64_t begin, int64_t end, float* room) {
  const int64_t n = work.columns;
  Runs in(work.inputs[0]), out(work.out);
  for (int64_t row = begin * n; row < end * n; row += n) {
    float largest = -kInfinity;
    each_run(n, [&](int64_t first, int64_t count) {
      const float* const x = in.read(row + first, count);
      largest = largest_of(largest, count, [=](int64_t i) { return load(x + i); });
    });
    float* const powers = out.is_wide() ? out.room(row) : room;
    double total = 0;
    each_run(n, [&](int64_t first, int64_t count) {
      total += exponentiate(count, in.read(row + first, count), largest, powers + first);
    });
    const auto share = static_cast<float>(1 / total);
    each_run(n, [&](int64_t first, int64_t count) {
      fill(count, out.room(row + first),
           [=](int64_t i) { return load(powers + first + i) * share; });
      out.write(row + first, count);
    });
  }
}

void softmax_gradient(const RowWork& work, int64_t begin, int64_t end, float* /*room*/) {
  const int64_t n = work.columns;
  Runs shares(work.inputs[0]), given(work.inputs[1]), out(work.out);
  for (int64_t row = begin * n; row < end * n; row += n) {
    double total = 0;
    each_run(n, [&](int64_t first, int64_t count) {
      const float* const y = shares.read(row + first, count);
      const float* const dy = given.read(row + first, count);
      total += sum_of(count, [=](int64_t i) { return load(dy + i) * load(y + i); });
    });
    const auto mean = static_cast<float>(total);
    each_run(n, [&](int64_t first, int64_t count) {
      const float* const y = shares.read(row + first, count);
      const float* const dy = given.read(row + first, count);
      fill(count, out.room(row + first),
           [=](int64_t i) { return (load(dy + i) - mean) * load(y + i); });
      out.write(row + first, count);
    });
  }
}

struct Moments {
  [[gnu::always_inline]] Moments(Runs& in, int64_t row, int64_t n, double epsilon) {
    const double share = 1 / static_cast<double>(n);
    double total = 0;
    each_run(n, [&](int64_t first, int64_t count) {
      const float* const x = in.read(row + first, count);
      total += sum_of(count, [=](int64_t i) { return load(x + i); });
    });
    rough = static_cast<float>(total * share);
    double variance = centre(in, row, n, share);
    // Only a row whose sums have overflowed needs a unit, and so a pass to find its largest value.
    if (!(variance < kInfinity)) [[unlikely]] {
      float largest = 0;
      each_run(n, [&](int64_t first, int64_t count) {
        const float* const x = in.read(row + first, count);
        largest = largest_of(largest, count, [=](int64_t i) {
          return load(x + i) < 0 ? -load(x + i) : load(x + i);
        });
      });
      unit = 0x1p-80F;
      rough = (__builtin_isfinite(rough) ? rough : rough < 0 ? -largest : largest) * unit;
      variance = centre(in, row, n, share);
    }
    // Nearly equal values, whose variance is lost in that of the mean's error.
    if (variance < 0x1p-10 * rest * rest) [[unlikely]] {
      rough += rest;
      variance = centre(in, row, n, share);
    }
    if (unit != 1 && variance > 0) epsilon = 0;
    scale = 1 / __builtin_sqrtf(static_cast<float>((variance < 0 ? 0 : variance) + epsilon));
    true_scale = variance > 0 ? scale * unit : scale;
  }

  /// Sets `rest`, and returns the variance.
  [[gnu::always_inline]] double centre(Runs& in, int64_t row, int64_t n, double share) {
    double sum = 0, squares = 0;
    each_run(n, [&](int64_t first, int64_t count) {
      const float* const x = in.read(row + first, count);
      sum += sum_of(count, [&](int64_t i) { return nearly_centred(x + i); });
      squares +=
          sum_of(count, [&](int64_t i) { return nearly_centred(x + i) * nearly_centred(x + i); });
    });
    rest = static_cast<float>(sum * share);
    return squares * share - sum * share * (sum * share);
  }

  Floats nearly_centred(const float* x) const { return load(x) * unit - rough; }
  Floats normal(const float* x) const { return (nearly_centred(x) - rest) * scale; }

  float unit = 1, rough, rest, scale, true_scale;
};

void layer_norm(const RowWork& work, int64_t begin, int64_t end, float* /*room*/) {
  const int64_t n = work.columns;
  Runs in(work.inputs[0]), gains(work.inputs[1]), biases(work.inputs[2]), out(work.out);
  for (int64_t row = begin * n; row < end * n; row += n) {
    const Moments m(in, row, n, work.epsilon);
    each_run(n, [&](int64_t first, int64_t count) {
      const float *const x = in.read(row + first, count), *const gain = gains.read(first, count),
                         *const bias = biases.read(first, count);
      fill(count, out.room(row + first),
           [=](int64_t i) { return m.normal(x + i) * load(gain + i) + load(bias + i); });
      out.write(row + first, count);
    });
  }
}

void layer_norm_gradient(const RowWork& work, int64_t begin, int64_t end, float* room) {
  const int64_t n = work.columns;
  Runs in(work.inputs[0]), gains(work.inputs[1]), given(work.inputs[2]), out(work.out);
  __builtin_memset(room, 0, 2 * n * sizeof(float));
  for (int64_t row = begin * n; row < end * n; row += n) {
    const Moments m(in, row, n, work.epsilon);
    double total = 0, total_along = 0;
    each_run(n, [&](int64_t first, int64_t count) {
      const float *const x = in.read(row + first, count), *const gain = gains.read(first, count),
                         *const dy = given.read(row + first, count);
      float *const dgain = room + first, *const dbias = dgain + n;
      alignas(64) float along[kRun + kShortestFusedRow];
      fill(count, along, [=](int64_t i) { return m.normal(x + i) * load(dy + i); });
      fill(count, dgain, [&](int64_t i) { return load(dgain + i) + load(along + i); });
      fill(count, dbias, [=](int64_t i) { return load(dbias + i) + load(dy + i); });
      total += sum_of(count, [=](int64_t i) { return load(dy + i) * load(gain + i); });
      total_along += sum_of(count, [&](int64_t i) { return load(along + i) * load(gain + i); });
    });
    const auto mean = static_cast<float>(total / static_cast<double>(n)),
               along_normal = static_cast<float>(total_along / static_cast<double>(n));
    each_run(n, [&](int64_t first, int64_t count) {
      const float *const x = in.read(row + first, count), *const gain = gains.read(first, count),
                         *const dy = given.read(row + first, count);
      fill(count, out.room(row + first), [=](int64_t i) {
        return (load(dy + i) * load(gain + i) - mean - m.normal(x + i) * along_normal) *
               m.true_scale;
      });
      out.write(row + first, count);
    });
  }
}

}  // namespace

float FERRY_BUILT(_weigh)(int64_t count, float* scores, float* largest) {
  *largest = largest_of(*largest, count, [=](int64_t i) { return load(scores + i); });
  // With no finite score so far the weights are 0, since a later tile may have one.
  return static_cast<float>(
      exponentiate(count, scores, *largest == -kInfinity ? 0 : *largest, scores));
}

RowLoop FERRY_BUILT(_rows)(RowOperation operation) {
  constexpr RowLoop kLoops[] = {softmax, softmax_gradient, layer_norm, layer_norm_gradient};
  return kLoops[static_cast<int>(operation)];
}

}  // namespace ferry::ops::cpu
