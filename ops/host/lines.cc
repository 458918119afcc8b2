// Cumulative sums and scatters on the host. Each line is one thread's, so no addition is atomic.
#include "ferry/ops/detail/lines.h"

#include <algorithm>

#include "ferry/ops/host/cpu.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::cpu {
namespace {

using ferry::detail::Mode;
using ferry::detail::OpenOperands;
using ferry::detail::Operand;
using std::int64_t;

constexpr int64_t kTile = 1024;

struct Lines {
  explicit Lines(const Shape& shape) : outer(shape[0]), length(shape[1]), inner(shape[2]) {}

  /// Calls `work(first outer, end outer, first inner, count inner)` side by side, for all lines.
  template <class Work>
  void share_out(Work work) const {
    const int64_t threads = threads_for(2.0 * static_cast<double>(outer * length * inner));
    const int64_t width = std::min(
        inner,
        outer >= threads ? kTile : std::clamp<int64_t>(inner / threads / 16 * 16, 16, kTile));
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
    T tile[kTile];
    Sum sums[kTile];
    int64_t left = 0;  // In the current line.
    for (int64_t step = begin * lines.length; step < end * lines.length; step += kTile / width) {
      const int64_t steps = std::min(kTile / width, end * lines.length - step);
      const Block block = width == lines.inner ? Block{1, steps * width, 0, 1}
                                               : Block{steps, width, lines.inner, 1};
      const int64_t offset = (step * lines.inner + first) * size_of(stored);
      moves.load(x + offset, block, tile);
      if (width == 1) {
        Sum sum = left == 0 ? 0 : sums[0];
        for (int64_t i = 0; i < steps; ++i, --left) {
          if (left == 0) sum = 0, left = lines.length;
          tile[i] = static_cast<T>(sum += tile[i]);
        }
        sums[0] = sum;
      }
      for (T* at = tile; width > 1 && at < tile + steps * width; at += width, --left) {
        if (left == 0) std::fill_n(sums, width, 0), left = lines.length;
#pragma omp simd
        for (int64_t i = 0; i < width; ++i) at[i] = static_cast<T>(sums[i] += at[i]);
      }
      moves.store(tile, block, out + offset);
    }
  });
}

template <class T, class Index>
void scatter_lines(const Lines& lines, int64_t extent, bool has_one_line, const T* values,
                   const Index* indices, T* out) {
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

}  // namespace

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
  open.enqueue([=, lines = Lines(x.shape()), from = open[0].data, to = open[1].data] {
    function(lines, stored, static_cast<const std::byte*>(from), static_cast<std::byte*>(to));
  });
  open.finish();
}

void scatter(const Stream& stream, const AnyTensor& values, const AnyTensor& indices,
             const AnyTensor& out) {
  const Where where(stream);
  const Operand operands[] = {
      {&values, Mode::kRead}, {&indices, Mode::kRead}, {&out, Mode::kReadWrite}};
  OpenOperands open(where, operands);
  detail::Types<float, double, std::int32_t, int64_t>::dispatch(
      out.dtype(), [&]<class Given>(Given) {
        // Unsigned sums wrap around, with the bits of signed ones.
        using T = typename std::conditional_t<std::is_integral_v<Given>, std::make_unsigned<Given>,
                                              std::type_identity<Given>>::type;
        detail::Indices::dispatch(indices.dtype(), [&]<class Index>(Index) {
          open.enqueue([lines = Lines(values.shape()), extent = out.shape()[1],
                        has_one_line = indices.size() != values.size(), terms = open[0].data,
                        places = open[1].data, sums = open[2].data] {
            scatter_lines(lines, extent, has_one_line, static_cast<const T*>(terms),
                          static_cast<const Index*>(places), static_cast<T*>(sums));
          });
        });
      });
  open.finish();
}

}  // namespace ferry::ops::cpu
