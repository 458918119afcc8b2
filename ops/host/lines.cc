// Cumulative sums and scatters on the host. Each line is one thread's, so no addition is atomic.
#include "ferry/ops/detail/lines.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "ferry/ops/host/cpu.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::cpu {
namespace {

using ferry::detail::Mode;
using ferry::detail::OpenOperands;
using ferry::detail::Operand;
using std::int64_t;

constexpr int64_t kLineTile = 1024;

struct Lines {
  explicit Lines(const Shape& shape) : outer(shape[0]), length(shape[1]), inner(shape[2]) {}

  /// Calls `work(first outer, end outer, first inner, count inner)` side by side, for all lines.
  template <class Work>
  void share_out(Work work) const {
    const int64_t threads = threads_for(8.0 * static_cast<double>(outer * length * inner));
    const int64_t width = std::min(
        inner, outer >= threads ? kLineTile
                                : std::clamp<int64_t>(inner / threads / 16 * 16, 16, kLineTile));
    const int64_t strips = (inner + width - 1) / width;
    share(outer * strips, threads, [&](int64_t, int64_t begin, int64_t end) {
      if (strips == 1) return work(begin, end, 0, inner);
      for (int64_t i = begin; i < end; ++i)
        work(i / strips, i / strips + 1, i % strips * width,
             std::min(width, inner - i % strips * width));
    });
  }

  int64_t outer, length, inner;
};

/// `T` is what a tile holds, and `Sum` what the running sums are kept in.
template <class T, class Sum>
void scan_lines(const Lines& lines, Stored stored, const std::byte* x, std::byte* out) {
  const Moves& moves = loops().moves(stored);
  lines.share_out([&](int64_t begin, int64_t end, int64_t first, int64_t width) {
    T tile[kLineTile];
    Sum sums[kLineTile];
    int64_t left = 0;  // In the current line.
    for (int64_t step = begin * lines.length; step < end * lines.length;
         step += kLineTile / width) {
      const int64_t steps = std::min(kLineTile / width, end * lines.length - step);
      const Block block = width == lines.inner ? Block{1, steps * width, 0, 1}
                                               : Block{steps, width, lines.inner, 1};
      const int64_t offset = (step * lines.inner + first) * size_of(stored);
      if (width == 1) {
        const bool is_direct = lines.inner == 1 && size_of(stored) == sizeof(T);
        if (!is_direct) moves.load(x + offset, block, tile);
        const T* const from = is_direct ? reinterpret_cast<const T*>(x + offset) : tile;
        T* const to = is_direct ? reinterpret_cast<T*>(out + offset) : tile;
        Sum sum = left == 0 ? 0 : sums[0];
        for (int64_t i = 0; i < steps;) {
          if (left == 0) sum = 0, left = lines.length;
          const int64_t stop = std::min(steps, i + left);
          for (left -= stop - i; i < stop; ++i) to[i] = static_cast<T>(sum += from[i]);
        }
        sums[0] = sum;
        if (!is_direct) moves.store(tile, block, out + offset);
        continue;
      }
      moves.load(x + offset, block, tile);
      for (T* at = tile; at < tile + steps * width; at += width, --left) {
        if (left == 0) std::fill_n(sums, width, 0), left = lines.length;
#pragma omp simd
        for (int64_t i = 0; i < width; ++i) at[i] = static_cast<T>(sums[i] += at[i]);
      }
      moves.store(tile, block, out + offset);
    }
  });
}

/// For one line of indices and short runs, which threads cannot cut among them without sharing
/// cache lines. Each takes a part of the output instead, and picks out the values that go there.
template <class T, class Index>
void scatter_by_owners(const Lines& lines, int64_t extent, int64_t threads, const T* values,
                       const Index* indices, T* out) {
  share(extent, threads, [&](int64_t, int64_t low, int64_t high) {
    int64_t own[kLineTile];
    for (int64_t first = 0; first < lines.length; first += kLineTile) {
      int64_t count = 0;
      // With no branch, since it could not be predicted.
      for (int64_t step = first; step < std::min(first + kLineTile, lines.length); ++step) {
        own[count] = step;
        count += (indices[step] >= low) & (indices[step] < high);
      }
      for (int64_t o = 0; o < lines.outer; ++o) {
        for (const int64_t step : std::span(own, count)) {
          T* const sums = out + (o * extent + indices[step]) * lines.inner;
          const T* const terms = values + (o * lines.length + step) * lines.inner;
#pragma omp simd
          for (int64_t i = 0; i < lines.inner; ++i) sums[i] += terms[i];
        }
      }
    }
  });
}

template <class T, class Index>
void scatter_lines(const Lines& lines, int64_t extent, bool has_one_line, const T* values,
                   const Index* indices, T* out) {
  const int64_t threads =
      threads_for(2.0 * static_cast<double>(lines.outer * lines.length * (lines.inner + 16)));
  if (has_one_line && lines.outer < threads && extent >= threads && lines.inner < 256 * threads)
    return scatter_by_owners(lines, extent, threads, values, indices, out);
  lines.share_out([&](int64_t begin, int64_t end, int64_t first, int64_t width) {
    for (int64_t o = begin; o < end; ++o) {
      T* const sums = out + o * extent * lines.inner + first;
      for (int64_t step = 0; step < lines.length; ++step) {
        const int64_t at = (o * lines.length + step) * lines.inner + first;
        if (!has_one_line) {
          for (int64_t i = 0; i < width; ++i) {
            if (const int64_t index = indices[at + i]; index >= 0 && index < extent)
              sums[index * lines.inner + i] += values[at + i];
          }
        } else if (const int64_t index = indices[step]; index >= 0 && index < extent) {
#pragma omp simd
          for (int64_t i = 0; i < width; ++i) sums[index * lines.inner + i] += values[at + i];
        }
      }
    }
  });
}

/// The places along a line that have an index in [`low`, `high`), grouped by it. Those of index
/// `low + i` are `places[starts[i]]` up to `places[starts[i + 1]]`, in their order.
struct Groups {
  Groups(std::span<const int64_t> indices, int64_t low, int64_t high) : starts(high - low + 2) {
    std::vector<int64_t> own;
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      if (static_cast<std::uint64_t>(indices[i]) - low < static_cast<std::uint64_t>(high - low))
        own.push_back(i);
    }
    for (const int64_t i : own) ++starts[indices[i] - low + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    places.resize(own.size());
    for (const int64_t i : own) places[starts[indices[i] - low + 1]++] = i;
  }

  std::vector<int64_t> starts, places;
};

/// Each run of the output is widened once, gets all of its terms, and is rounded once.
void scatter_runs(const Lines& lines, int64_t extent, std::span<const int64_t> indices,
                  Stored stored, const std::byte* values, std::byte* out) {
  const Moves& moves = loops().moves(stored);
  const Step add = loops().step(Op::kAdd, Type::kFloat, Type::kFloat, stored);
  const int64_t strips = (lines.inner + kLineTile - 1) / kLineTile;
  const int64_t threads =
      threads_for(4.0 * static_cast<double>(lines.outer * lines.length * lines.inner));
  share(lines.outer * strips * extent, threads, [&](int64_t, int64_t begin, int64_t end) {
    float sums[kLineTile], terms[kLineTile];
    const bool is_in_one_line = begin / extent == (end - 1) / extent;
    const int64_t low = is_in_one_line ? begin % extent : 0;
    const Groups groups(indices, low, is_in_one_line ? low + end - begin : extent);
    for (int64_t line = begin / extent; line * extent < end; ++line) {
      const int64_t o = line / strips, first = line % strips * kLineTile;
      const Block run{1, std::min(kLineTile, lines.inner - first), 0, 1};
      const auto offset = [&](int64_t row) {
        return (row * lines.inner + first) * size_of(stored);
      };
      for (int64_t i = std::max<int64_t>(begin - line * extent, 0);
           i < std::min(extent, end - line * extent); ++i) {
        const int64_t start = groups.starts[i - low], stop = groups.starts[i - low + 1];
        if (start == stop) continue;
        moves.load(out + offset(o * extent + i), run, sums);
        for (int64_t j = start; j < stop; ++j) {
          moves.load(values + offset(o * lines.length + groups.places[j]), run, terms);
          add(run.inner, sums, sums, terms, nullptr);
        }
        moves.store(sums, run, out + offset(o * extent + i));
      }
    }
  });
}

}  // namespace

bool scatters_narrow(const Shape& lines) { return lines[2] >= 16; }

void scan(const Stream& stream, const AnyTensor& x, const AnyTensor& out) {
  const Stored stored = detail::stored_of("cumulative_sum", x.dtype());
  const Type type = type_of(stored);
  const auto function = type == Type::kFloat    ? scan_lines<float, double>
                        : type == Type::kDouble ? scan_lines<double, double>
                                                : scan_lines<std::uint64_t, std::uint64_t>;
  loops();  // So that a bad FERRY_CPU is the caller's error, not the stream's.
  const Where where(stream);
  const Operand operands[] = {{&x, Mode::kRead}, {&out, Mode::kWriteOnly}};
  OpenOperands open(where, operands);
  open.enqueue([=, lines = Lines(x.shape())](Data data) {
    function(lines, stored, static_cast<const std::byte*>(data[0]),
             static_cast<std::byte*>(data[1]));
  });
  open.finish();
}

void scatter(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
             const AnyTensor& out) {
  const Where where(stream);
  const Operand operands[] = {
      {&values, Mode::kRead}, {&indices, Mode::kRead}, {&out, Mode::kReadWrite}};
  OpenOperands open(where, operands);
  if (out.dtype().size == 2) {
    open.enqueue(
        [lines = Lines(values.shape()), extent = out.shape()[1],
         stored = detail::stored_of("scatter_add", out.dtype()),
         widen = loops().moves(detail::stored_of("scatter_add", indices.dtype())).load](Data data) {
          void *const terms = data[0], *const places = data[1], *const sums = data[2];
          std::vector<int64_t> wide(lines.length);
          widen(places, {1, lines.length, 0, 1}, wide.data());
          scatter_runs(lines, extent, wide, stored, static_cast<const std::byte*>(terms),
                       static_cast<std::byte*>(sums));
        });
    return open.finish();
  }
  detail::Types<float, double, std::int32_t, int64_t>::dispatch(
      out.dtype(), [&]<class Given>(Given) {
        // Unsigned sums wrap around, with the bits of signed ones.
        using T = typename std::conditional_t<std::is_integral_v<Given>, std::make_unsigned<Given>,
                                              std::type_identity<Given>>::type;
        detail::Indices::dispatch(indices.dtype(), [&]<class Index>(Index) {
          open.enqueue([lines = Lines(values.shape()), extent = out.shape()[1],
                        has_one_line = indices.size() != values.size()](Data data) {
            void *const terms = data[0], *const places = data[1], *const sums = data[2];
            scatter_lines(lines, extent, has_one_line, static_cast<const T*>(terms),
                          static_cast<const Index*>(places), static_cast<T*>(sums));
          });
        });
      });
  open.finish();
}

}  // namespace ferry::ops::cpu
