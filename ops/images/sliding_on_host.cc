// The host's loops for sliding.h. Each takes one tap at a time along a row of y, so that the
// innermost loop runs through memory.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/reduce.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/host/cpu.h"
#include "ferry/ops/images/sliding.h"

namespace ferry::ops::images {
namespace {

using std::int64_t;
using Kind = Sliding::Kind;

/// Some groups of one image, which no other unit shares an element with. By planes, it has one.
struct Unit {
  int64_t image, group, groups;
};

/// Where a channel of each of a unit's groups lies, in x or y.
struct Side {
  int64_t at(int64_t row, int64_t column) const { return first + row * down + column * across; }

  int64_t first, down, across, next_group;
};

/// Calls `action(i * a, i * b, i * c)` for each i below `count`. The calls are independent.
template <class Action>
void along(int64_t count, int64_t a, int64_t b, int64_t c, Action action) {
  const auto loop = [&](auto x, auto y, auto z) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) action(i * x, i * y, i * z);
  };
  constexpr std::integral_constant<int64_t, 1> kOne;
  if (a != 1 || b != 1 || c > 1) return loop(a, b, c);
  c == 1 ? loop(kOne, kOne, kOne) : loop(kOne, kOne, std::integral_constant<int64_t, 0>());
}

template <class T>
struct Loops {
  int64_t taps() const { return int64_t{down.taps} * across.taps; }

  Side side(const Unit& unit, int64_t each, int64_t own, int64_t rows, int64_t width) const {
    const int64_t channels = groups * each, channel = unit.group * each + own;
    if (!by_pixels) return {(unit.image * channels + channel) * rows * width, width, 1, 0};
    return {unit.image * rows * width * channels + channel, width * channels, channels, each};
  }
  Side of_x(const Unit& unit, int64_t own = 0) const {
    return side(unit, inputs, own, down.in, across.in);
  }
  Side of_y(const Unit& unit, int64_t own = 0) const {
    return side(unit, outputs, own, down.out, across.out);
  }
  /// For a row of values that belong to y's.
  Side of_row(const Unit& unit) const { return {0, 0, unit.groups, by_pixels}; }

  /// Calls `action(count, place in y, place in x, tap * groups)` for each run of elements that a
  /// tap pairs, along one row of y. By pixels a run is the unit's groups, and by planes the
  /// columns.
  template <class Action>
  void for_runs(const Unit& unit, int64_t row, const Side& y, const Side& x, Action action) const {
    for (int64_t p = 0, i = row * down.stride - down.padding; p < down.taps;
         ++p, i += down.dilation) {
      for (int64_t q = 0; q < across.taps && i >= 0 && i < down.in; ++q) {
        const auto [begin, end] = columns[q];
        for (int64_t j = begin; j < end; j += by_pixels ? 1 : end) {
          action(by_pixels ? unit.groups : end - begin, y.at(row, j),
                 x.at(i, j * across.stride + q * across.dilation - across.padding),
                 (p * across.taps + q) * groups);
        }
      }
    }
  }

  /// Calls `action(place in y, place in x, tap * groups + the group in the unit)` for each element.
  template <class Action>
  void for_taps(const Unit& unit, int64_t row, const Side& y, const Side& x, Action action) const {
    const int64_t y_step = by_pixels ? y.next_group : 1,
                  x_step = by_pixels ? x.next_group : across.stride;
    for_runs(unit, row, y, x, [&](int64_t count, int64_t to, int64_t from, int64_t tap) {
      along(count, y_step, x_step, by_pixels,
            [=](int64_t a, int64_t b, int64_t c) { action(to + a, from + b, tap + c); });
    });
  }

  /// Calls `action(place in a, place in b, the group in the unit)` along one row.
  template <class Action>
  void for_row(const Unit& unit, int64_t row, int64_t width, const Side& a, const Side& b,
               Action action) const {
    for (int64_t j = 0; j < width; j += by_pixels ? 1 : width) {
      const int64_t to = a.at(row, j), from = b.at(row, j);
      along(by_pixels ? unit.groups : width, by_pixels ? a.next_group : 1,
            by_pixels ? b.next_group : 1, by_pixels,
            [=](int64_t u, int64_t v, int64_t g) { action(to + u, from + v, g); });
    }
  }

  void clear_x(const Unit& unit, int64_t own = 0) const {
    const Side x = of_x(unit, own);
    for (int64_t row = 0; row < down.in; ++row)
      for_row(unit, row, across.in, x, x, [dx = out](int64_t at, int64_t, int64_t) { dx[at] = 0; });
  }

  /// `to` = `from` over the number of values that each average counts.
  void divide(const Unit& unit, int64_t row, T* to, const Side& a, const T* from,
              const Side& b) const {
    const auto counted = [&](const WindowSlide& s, int64_t at) {
      const int64_t start = at * s.stride - s.padding, margin = count_padding ? s.padding : 0;
      return static_cast<T>(std::min(start + s.taps, s.in + margin) - std::max(start, -margin));
    };
    const T height = counted(down, row);
    for (int64_t j = 0; j < across.out; ++j) {
      const T count = height * counted(across, j);
#pragma omp simd
      for (int64_t g = 0; g < unit.groups; ++g)
        to[a.at(row, j) + g] = from[b.at(row, j) + g] / count;
    }
  }

  void pool(const Unit& unit, int64_t row) const {
    const Side y = of_y(unit);
    const T start = kind == Kind::kMaximum ? -std::numeric_limits<T>::infinity() : 0;
    for_row(unit, row, across.out, y, y,
            [to = out, start](int64_t at, int64_t, int64_t) { to[at] = start; });
    if (kind == Kind::kMaximum) {
      return for_taps(unit, row, y, of_x(unit),
                      [to = out, x = first](int64_t a, int64_t b, int64_t) {
                        const T value = x[b], best = to[a];
                        to[a] = (value > best) | std::isnan(value) ? value : best;
                      });
    }
    for_taps(unit, row, y, of_x(unit),
             [to = out, x = first](int64_t a, int64_t b, int64_t) { to[a] += x[b]; });
    divide(unit, row, out, y, out, y);
  }

  /// `room` holds two of the unit's rows of y.
  void pool_gradient(const Unit& unit, T* room) const {
    clear_x(unit);
    const Side x = of_x(unit), y = of_y(unit), line = of_row(unit);
    for (int64_t row = 0; row < down.out; ++row) {
      if (kind == Kind::kAverageGradient) {
        divide(unit, row, room, line, first, y);
        for_taps(unit, row, line, x,
                 [=, dx = out](int64_t a, int64_t b, int64_t) { dx[b] += room[a]; });
        continue;
      }
      T *const largest = room, *const left = room + across.out * unit.groups;
      for_row(unit, row, across.out, line, y, [=, dy = second](int64_t a, int64_t b, int64_t) {
        largest[a] = -std::numeric_limits<T>::infinity();
        left[a] = dy[b];
      });
      for_taps(unit, row, line, x, [=, from = first](int64_t a, int64_t b, int64_t) {
        const T value = from[b], best = largest[a];
        largest[a] = (value > best) | std::isnan(value) ? value : best;
      });
      // The first tap with that value takes the gradient, and leaves none for the next.
      for_taps(unit, row, line, x, [=, from = first, dx = out](int64_t a, int64_t b, int64_t) {
        const T value = from[b], slope = left[a];
        const bool wins = (value == largest[a]) | std::isnan(value);
        dx[b] += wins ? slope : 0;
        left[a] = wins ? 0 : slope;
      });
    }
  }

  /// Weights are [outputs, inputs, taps, groups] here.
  int64_t weights_of(const Unit& unit, int64_t output, int64_t input) const {
    return (output * inputs + input) * taps() * groups + unit.group;
  }

  void thin(const Unit& unit, int64_t row) const {
    for (int64_t k = 0; k < outputs; ++k) {
      const Side y = of_y(unit, k);
      for_row(unit, row, across.out, y, y, [&](int64_t at, int64_t, int64_t g) {
        out[at] = bias ? bias[(unit.group + g) * outputs + k] : 0;
      });
      for (int64_t c = 0; c < inputs; ++c) {
        for_taps(unit, row, y, of_x(unit, c),
                 [to = out, x = first, w = second + weights_of(unit, k, c)](
                     int64_t a, int64_t b, int64_t tap) { to[a] += x[b] * w[tap]; });
      }
    }
  }

  void data_gradient(const Unit& unit) const {
    for (int64_t c = 0; c < inputs; ++c) {
      clear_x(unit, c);
      for (int64_t line = 0; line < down.out * outputs; ++line) {
        const int64_t k = line % outputs;
        for_taps(unit, line / outputs, of_y(unit, k), of_x(unit, c),
                 [dx = out, dy = first, w = second + weights_of(unit, k, c)](
                     int64_t a, int64_t b, int64_t tap) { dx[b] += dy[a] * w[tap]; });
      }
    }
  }

  /// `out` has the weights' gradient from each image. A row's sums are made first, in `room`, which
  /// keeps more digits.
  void weight_gradient(const Unit& unit, T* room) const {
    const int64_t size = taps() * groups;
    for (int64_t pair = 0; pair < outputs * inputs; ++pair) {
      const Side x = of_x(unit, pair % inputs), y = of_y(unit, pair / inputs);
      T* const sums = out + (unit.image * outputs * inputs + pair) * size + unit.group;
      const auto for_weights = [&](auto action) {
        for (int64_t tap = 0; tap < size; tap += groups) {
          for (int64_t at = tap; at < tap + unit.groups; ++at) action(at);
        }
      };
      for_weights([&](int64_t at) { sums[at] = room[at] = 0; });
      for (int64_t row = 0; row < down.out; ++row) {
        if (by_pixels) {
          for_taps(unit, row, y, x,
                   [=, from = first, dy = second](int64_t a, int64_t b, int64_t at) {
                     room[at] += dy[a] * from[b];
                   });
        } else {
          for_runs(unit, row, y, x, [&](int64_t count, int64_t a, int64_t b, int64_t at) {
            T sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int64_t j = 0; j < count; ++j) sum += second[a + j] * first[b + j * across.stride];
            room[at] += sum;
          });
        }
        for_weights([&](int64_t at) { sums[at] += std::exchange(room[at], 0); });
      }
    }
  }

  void run() const {
    const int64_t threads = cpu::threads_for(
        static_cast<double>(images * groups * inputs * outputs) * down.out * across.out * taps());
    // A gradient's rows add to each other's elements, so one thread has all of a unit's.
    const bool is_forward = kind == Kind::kMaximum || kind == Kind::kAverage || kind == Kind::kThin;
    const int64_t rows = is_forward ? down.out : 1, cuts = (threads - 1) / (images * rows) + 1;
    const int64_t together = by_pixels ? ((groups - 1) / cuts / 16 + 1) * 16 : 1,
                  each = (groups - 1) / together + 1;
    cpu::share(images * each * rows, threads, [&](int64_t, int64_t begin, int64_t end) {
      std::vector<T> room(kind == Kind::kWeightGradient ? taps() * groups
                          : is_forward                  ? 0
                                       : 2 * across.out * std::min(together, groups));
      for (int64_t i = begin; i < end; ++i) {
        const int64_t group = i / rows % each * together;
        const Unit unit{i / rows / each, group, std::min(together, groups - group)};
        kind == Kind::kThin             ? thin(unit, i % rows)
        : is_forward                    ? pool(unit, i % rows)
        : kind == Kind::kDataGradient   ? data_gradient(unit)
        : kind == Kind::kWeightGradient ? weight_gradient(unit, room.data())
                                        : pool_gradient(unit, room.data());
      }
    });
  }

  Kind kind;
  WindowSlide down, across;
  std::vector<Interval> columns;  // For each tap across, those of y for which it is not padding.
  int64_t images, groups, inputs, outputs;
  bool by_pixels, count_padding;
  const T *first, *second, *bias;
  T* out;
};

std::vector<Interval> columns_for_taps(const WindowSlide& s) {
  std::vector<Interval> all;
  all.reserve(s.taps);
  for (int64_t q = 0; q < s.taps; ++q) {
    const auto before = [&](int64_t in) {
      return std::clamp<int64_t>((in + s.padding - q * s.dilation + s.stride - 1) / s.stride, 0,
                                 s.out);
    };
    all.emplace_back(before(0), before(s.in));
  }
  return all;
}

}  // namespace

void slide_on_host(const Stream& stream, const Sliding& op) {
  const DType wide = detail::computed_for(op.out.dtype());
  const auto& [down, across] = op.windows;
  const bool reads_dy_first = op.kind == Kind::kDataGradient;
  const int64_t images = op.first.shape()[0],
                groups = op.first.shape()[1] / (reads_dy_first ? op.outputs : op.inputs);
  const auto dense = [&](const AnyView& x) {
    return AnyView(detail::dense_as(op.name, stream, x, wide));
  };
  const auto groups_last = [&](const AnyView& weights) {
    return weights.reshaped({groups, op.outputs, op.inputs, down.taps, across.taps})
        .permute({1, 2, 3, 4, 0});
  };
  const AnyView first = dense(in_order(op.first, op.order));
  const AnyView second = op.kind == Kind::kThin || reads_dy_first ? dense(groups_last(op.second))
                         : detail::is_given(op.second) ? dense(in_order(op.second, op.order))
                                                       : op.second;
  const AnyView bias = detail::is_given(op.bias) ? dense(op.bias) : op.bias;
  const bool gives_weights = op.kind == Kind::kWeightGradient;
  const AnyView out =
      gives_weights
          ? AnyTensor(wide, {images, op.outputs, op.inputs, down.taps, across.taps, groups})
          : in_order(packed_like(op.out, wide, op.order), op.order);
  detail::Reals::dispatch(wide, [&]<class T>(T) {
    const std::array uses{gpu::reads(first), gpu::reads(second), gpu::reads(bias),
                          gpu::writes(out)};
    const Where where(stream);
    ferry::detail::OpenOperands open(where, uses);
    open.enqueue(
        [form = Loops<T>{op.kind, op.windows.down, op.windows.across,
                         columns_for_taps(op.windows.across), images, groups, op.inputs, op.outputs,
                         op.order == Order::kPixels, op.count_padding}](cpu::Data data) {
          const auto at = [&](int k) { return static_cast<T*>(data[k]); };
          Loops<T> loops = form;
          loops.first = at(0), loops.second = at(1), loops.bias = at(2), loops.out = at(3);
          loops.run();
        });
    open.finish();
  });
  if (gives_weights) {
    detail::reduce(op.name, stream, detail::Op::kSum, out, out.shape(),
                   groups_last(op.out).reshaped(out.shape().with_rows(1)));
  } else if (op.out.dtype() != wide) {
    detail::evaluate(op.name, stream, in_order(op.out, op.order), out);
  }
}

}  // namespace ferry::ops::images
