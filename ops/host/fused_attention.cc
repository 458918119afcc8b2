// Attention on the host. A thread takes a band of rows through the keys a tile at a time, so that
// its scores stay in the cache.
#include <algorithm>
#include <cmath>
#include <vector>

#include "ferry/ops/detail/attention_work.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/host/cpu.h"
#include "ferry/ops/host/products.h"
#include "ferry/ops/host/tasks.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::cpu {
namespace {

using ferry::detail::Mode;
using std::int64_t;

constexpr int64_t kLongestBand = 128, kKeysInATile = 384;

/// An open operand of [sequences, heads, tokens, columns].
struct Heads {
  std::byte* row(int64_t sequence, int64_t head, int64_t token) const {
    return data +
           (sequence * strides[0] + head * strides[1] + token * strides[2]) * size_of(stored);
  }

  std::byte* data;
  Stored stored;
  std::array<int64_t, 4> strides;
};

struct Bands {
  /// Rows [`first`, `first + count`) of one problem.
  void attend(int64_t problem, int64_t first, int64_t count) const {
    const int64_t sequence = problem / n.key_heads, key_head = problem % n.key_heads;
    const auto row_of = [&](const Heads& x, int64_t i) {
      return x.row(sequence, key_head * n.group + (first + i) % n.group, (first + i) / n.group);
    };
    const auto seen_by = [&](int64_t i) {
      return std::min(n.keys, n.seen_by_first + (first + i) / n.group);
    };
    std::vector<float> queries(count * n.depth), scores, sums(count * n.width),
        largest(count, -INFINITY), totals(count);
    for (int64_t i = 0; i < count; ++i)
      loops().moves(q.stored).load(row_of(q, i), {1, n.depth, 0, q.strides[3]},
                                   &queries[i * n.depth]);

    for (int64_t key = 0; key < seen_by(count - 1); key += kKeysInATile) {
      const int64_t keys = std::min(kKeysInATile, seen_by(count - 1) - key);
      const int64_t pitch = (keys + kShortestFusedRow - 1) / kShortestFusedRow * kShortestFusedRow;
      const auto tile_of = [&](const Heads& x, bool transposed) {
        return Factor{x.row(sequence, key_head, key), x.strides[2], x.stored, transposed};
      };
      scores.assign(count * pitch, 0);
      add_product(count, keys, n.depth, scale, {queries.data(), n.depth, Stored::kFloat32, false},
                  tile_of(k, true), {scores.data(), pitch, false}, q.stored == Stored::kBFloat16);
      for (int64_t i = 0; i < count; ++i) {
        float* const row = &scores[i * pitch];
        std::fill(row + std::clamp<int64_t>(seen_by(i) - key, 0, keys), row + pitch, -INFINITY);
        const float before = largest[i], total = loops().weigh(pitch, row, &largest[i]);
        if (largest[i] != before && key > 0) {
          const float fade = std::exp(before - largest[i]);
          totals[i] *= fade;
          for (float& sum : std::span(&sums[i * n.width], n.width)) sum *= fade;
        }
        totals[i] += total;
      }
      add_product(count, n.width, keys, 1, {scores.data(), pitch, Stored::kFloat32, false},
                  tile_of(v, false), {sums.data(), n.width, false},
                  out.stored == Stored::kBFloat16);
    }
    for (int64_t i = 0; i < count; ++i) {
      const float share = 1 / totals[i];
      for (float& sum : std::span(&sums[i * n.width], n.width)) sum *= share;
      loops()
          .moves(out.stored)
          .store(&sums[i * n.width], {1, n.width, 0, out.strides[3]}, row_of(out, i));
    }
  }

  void run() const {
    const int64_t threads =
        threads_for(static_cast<double>(n.problems * n.keys * (n.depth + n.width)) *
                    (4 + static_cast<double>(n.rows)));
    const int64_t for_threads = std::min((threads - 1) / n.problems + 1, n.rows);
    const int64_t bands = std::max((n.rows - 1) / kLongestBand + 1, for_threads);
    // Under a causal mask the last bands have the most work, so they start first.
    const auto attend_part = [&](int64_t part) {
      const int64_t band = bands - 1 - part % bands, first = n.rows * band / bands;
      attend(part / bands, first, n.rows * (band + 1) / bands - first);
    };
    if (threads > 1) return native::for_each_part(n.problems * bands, attend_part);
    for (int64_t part = 0; part < n.problems * bands; ++part) attend_part(part);
  }

  detail::AttentionSizes n;
  double scale;
  Heads q, k, v, out;
};

}  // namespace

bool try_attend(const Stream& stream, const detail::AttentionWork& work) {
  const Device device = stream.device();
  const detail::AttentionSizes sizes(work);
  if (!serves(device) || work.out.dtype() == DType::kFloat64 || sizes.depth == 0 ||
      work.size_bytes() > detail::room_on(device))
    return false;
  loops();  // So that a bad FERRY_CPU is the caller's error, not the stream's.
  return detail::runs_with_room([&] {
    const Where where(stream);
    const ferry::detail::Operand operands[] = {{&work.q, Mode::kRead},
                                               {&work.k, Mode::kRead},
                                               {&work.v, Mode::kRead},
                                               {&work.out, Mode::kWriteOnly},
                                               {&work.first_seen, Mode::kRead}};
    ferry::detail::OpenOperands open(where, operands);
    const auto heads = [&](std::size_t i, const AnyView& x) {
      Heads opened{nullptr, detail::stored_of("attention", x.dtype())};
      open.strides(i, opened.strides);
      return opened;
    };
    const Bands bands{sizes,
                      work.scale,
                      heads(0, work.q),
                      heads(1, work.k),
                      heads(2, work.v),
                      heads(3, work.out)};
    // The products need whole rows, one after another.
    const auto has_rows = [](const Heads& x, int64_t columns) {
      return x.strides[3] == 1 && x.strides[2] >= columns;
    };
    if (!has_rows(bands.k, sizes.depth) || !has_rows(bands.v, sizes.width)) return false;
    open.enqueue([bands, queries = work.q.shape()[2]](Data data) {
      Bands all = bands;
      const auto at = [&](int k) { return static_cast<std::byte*>(data[k]); };
      all.q.data = at(0), all.k.data = at(1), all.v.data = at(2), all.out.data = at(3);
      if (const auto* const first_seen = static_cast<const int64_t*>(data[4])) {
        all.n.seen_by_first = *first_seen + 1;
        all.n.keys = *first_seen + queries;
      }
      all.run();
    });
    open.finish();
    return true;
  });
}

bool try_put_rows(const Stream& stream, const AnyView& rows, const AnyView& position,
                  const AnyView& cache) {
  if (!serves(stream.device())) return false;
  return detail::runs_with_room([&] {
    const Where where(stream);
    const ferry::detail::Operand operands[] = {
        {&rows, Mode::kRead}, {&position, Mode::kRead}, {&cache, Mode::kReadWrite}};
    ferry::detail::OpenOperands open(where, operands);
    std::array<int64_t, 3> strides{};
    open.strides(2, strides);
    const int64_t heads = rows.shape()[1], depth = rows.shape()[2];
    if (strides[2] != 1 && depth != 1) return false;
    open.enqueue([=, count = rows.shape()[0] * heads,
                  size = static_cast<int64_t>(rows.dtype().size)](Data data) {
      const int64_t first = *static_cast<const int64_t*>(data[1]);
      for (int64_t i = 0; first >= 0 && i < count; ++i) {
        const int64_t to = (first + i / heads) * strides[0] + i % heads * strides[1];
        std::copy_n(static_cast<const std::byte*>(data[0]) + i * depth * size, depth * size,
                    static_cast<std::byte*>(data[2]) + to * size);
      }
    });
    open.finish();
    return true;
  });
}

}  // namespace ferry::ops::cpu
