// Concatenation as one pass over the output, where jobs would make one for each part.
#include <algorithm>
#include <vector>

#include "ferry/ops/detail/lines.h"
#include "ferry/ops/host/cpu.h"

namespace ferry::ops::cpu {
namespace {

using std::int64_t;

struct Rows {
  std::byte* data;
  int64_t bytes;  // Of each.
};

void join(std::span<const Rows> parts, Rows out, int64_t rows) {
  // Each part writes to these rows in turn, so they should stay in the first-level cache.
  const int64_t together = std::max<int64_t>(1, 16384 / out.bytes);
  // Of rows [`begin`, `end`), this copies piece number `cut` of the `cuts` pieces of each run.
  const auto copy = [&](int64_t begin, int64_t end, int64_t cut, int64_t cuts) {
    for (int64_t row = begin; row < end; row += together) {
      std::byte* to = out.data + row * out.bytes;
      for (const auto [from, bytes] : parts) {
        const int64_t first = bytes * cut / cuts, count = bytes * (cut + 1) / cuts - first;
        if (count > 0)
          loops().copy_runs(std::min(together, end - row), count, from + row * bytes + first, bytes,
                            nullptr, to + first, out.bytes);
        to += bytes;
      }
    }
  };
  const int64_t threads = threads_for(static_cast<double>(rows * out.bytes) / 2);
  if (rows < 4 * threads) {
    share(threads, threads, [&](int64_t cut, int64_t, int64_t) { copy(0, rows, cut, threads); });
  } else {
    share(rows, threads, [&](int64_t, int64_t begin, int64_t end) { copy(begin, end, 0, 1); });
  }
}

}  // namespace

void concatenate(const Stream& stream, std::span<const ferry::detail::Operand> uses,
                 std::size_t rows) {
  loops();  // So that a bad FERRY_CPU is the caller's error, not the stream's.
  const Where where(stream);
  ferry::detail::OpenOperands open(where, uses);
  std::vector<Rows> sizes(uses.size());
  for (std::size_t k = 0; k < uses.size(); ++k)
    sizes[k].bytes = static_cast<int64_t>(uses[k].handle->size_bytes() / rows);
  open.enqueue([sizes = std::move(sizes), rows](Data data) {
    std::vector<Rows> all = sizes;
    for (std::size_t k = 0; k < all.size(); ++k) all[k].data = static_cast<std::byte*>(data[k]);
    join(std::span(all).first(all.size() - 1), all.back(), static_cast<int64_t>(rows));
  });
  open.finish();
}

}  // namespace ferry::ops::cpu
