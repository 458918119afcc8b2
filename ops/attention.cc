// Attention. If the backend has no fused kernel, it is computed with matrix products and a softmax.
// The queries are then taken a block at a time, which bounds the memory for the scores however long
// the sequences are.
#include <algorithm>
#include <cmath>

#include "ferry/ops/detail/attention_work.h"
#include "ferry/ops/detail/outside.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/rows.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/indexing.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

using detail::Checks;
using detail::evaluate;
using detail::Graph;
using std::int64_t;

constexpr char kAttention[] = "attention";

/// One sequence. q and out are [key heads, group, queries, depth], and k and v [key heads, keys,
/// depth].
struct Sequence {
  AnyView q, k, v, out;
};

/// `first_seen` is the last key that the first of these queries sees, if some are hidden.
void attend_block(const Stream& stream, const Sequence& x, const std::optional<Expr>& first_seen,
                  double scale) {
  const int64_t heads = x.q.shape()[0], group = x.q.shape()[1], queries = x.q.shape()[2],
                keys = x.k.shape()[1];
  const DType computed = detail::computed_for(x.out.dtype());
  // A group's heads become the rows of one matrix, so its keys and values are read once.
  const auto as_matrices = [&](const AnyView& view) {
    return view.reshaped({heads, group * queries, view.shape()[3]});
  };
  const auto joins = [&](const AnyView& view) {
    return view.is_dense() || group == 1 || queries == 1;
  };
  const AnyView scores = AnyTensor(computed, {heads, group, queries, keys}, "attention's scores");
  gemm(stream, as_matrices(joins(x.q) ? x.q : detail::copy_of(stream, x.q)), x.k,
       as_matrices(scores), {.transpose_b = true, .alpha = scale});

  Expr seen = scores;
  if (first_seen)
    seen = select(less_equal(column(), Graph::position(1) + *first_seen), seen, -INFINITY);
  const Expr each = exp(seen - Graph::fold(detail::Op::kMax, seen));
  // A card's matrix units need both factors in 16 bits.
  const bool narrows = x.v.dtype() == x.out.dtype() && x.v.dtype() != computed &&
                       stream.device().hardware().backend == "cuda";
  const AnyView weights =
      narrows ? AnyTensor(x.v.dtype(), scores.shape(), "attention's weights") : scores;
  // Divide by the total after the product, not before: in float16, a weight of 1 / keys could
  // underflow.
  const AnyView totals = detail::row_values(scores);
  const Expr total = detail::row_sum(each);
  evaluate(stream, {kAttention, scores.shape(),
                    std::array<detail::Result, 2>{{{weights, each}, {totals, total, true}}},
                    &totals.shape()});
  const AnyView mixed = AnyTensor(computed, x.out.shape(), "attention's sums");
  gemm(stream, as_matrices(weights), x.v, as_matrices(mixed));
  evaluate(kAttention, stream, x.out, mixed / totals);
}

/// The most scores to hold at once: few enough for the host's caches, and enough to fill a GPU.
int64_t most_scores(const Device& device) {
  const int64_t wanted = device.hardware().type == HardwareType::kGpu
                             ? 1 << 25
                             : int64_t{native::thread_count()} << 18;
  return static_cast<int64_t>(std::min<std::uint64_t>(wanted, detail::room_on(device) / 32));
}

void attend_by_blocks(const Stream& stream, const Sequence& all,
                      const detail::AttentionWork& work) {
  const bool is_placed = detail::is_given(work.first_seen), causal = work.causal && !is_placed;
  const int64_t heads = all.q.shape()[0], group = all.q.shape()[1], queries = all.q.shape()[2],
                keys = all.k.shape()[1];
  const int64_t most = most_scores(stream.device());
  // Under a causal mask, shorter blocks compute fewer of the scores that the mask hides.
  const int64_t longest = causal ? std::max<int64_t>(256, keys / 8) : queries;
  const int64_t rows = std::clamp<int64_t>(most / (group * keys), 1, std::min(queries, longest));
  const int64_t together = std::clamp<int64_t>(most / (group * rows * keys), 1, heads);
  for (int64_t h = 0; h < heads; h += together) {
    for (int64_t first = 0; first < queries; first += rows) {
      const Interval some(h, std::min(h + together, heads)),
          own(first, std::min(first + rows, queries));
      const Interval seen(0, causal ? keys - queries + own.end : keys);
      std::optional<Expr> first_seen;
      if (is_placed) first_seen = Expr(work.first_seen) + first;
      if (causal && own.end - first > 1) first_seen = keys - queries + first;
      attend_block(stream,
                   {all.q.block({some, {0, group}, own}), all.k.block({some, seen}),
                    all.v.block({some, seen}), all.out.block({some, {0, group}, own})},
                   first_seen, work.scale);
    }
  }
}

/// [tokens, heads * depth] as [heads, tokens, depth].
AnyView by_heads(const AnyView& x, int64_t part, int64_t width, int64_t heads) {
  return x.block({{0, x.shape()[0]}, {part * width, (part + 1) * width}})
      .reshaped({x.shape()[0], heads, width / heads})
      .permute({1, 0, 2});
}

/// `known` has the keys and values of all tokens, those of `qkv` among them.
void attend_to_known(const Stream& stream, const AnyView& qkv, const AnyView& known,
                     const AnyView& out, int64_t heads) {
  const int64_t width = out.shape()[1];
  attention(stream, by_heads(qkv, 0, width, heads), by_heads(known, 0, width, heads),
            by_heads(known, 1, width, heads), by_heads(out, 0, width, heads), {.causal = true});
}

AnyView keys_and_values(const AnyView& qkv) {
  return qkv.block({{0, qkv.shape()[0]}, {qkv.shape()[1] / 3, qkv.shape()[1]}});
}

[[gnu::constructor(102)]] void implement_attention() {
  detail::implement_with_jobs<Attention>([](const Stream& stream, const Attention& op) {
    evaluate(Attention::kName, stream, op.fresh, keys_and_values(op.qkv));
    const AnyTensor known(op.out.dtype(),
                          op.past.shape().with_rows(op.past.shape()[0] + op.fresh.shape()[0]));
    concatenate(stream, {op.past, op.fresh}, 0, known);
    attend_to_known(stream, op.qkv, known, op.out, op.heads);
  });
}

}  // namespace

void detail::attend(const Stream& stream, const AttentionWork& work) {
  if (cpu::try_attend(stream, work) || gpu::try_attend(stream, work)) return;
  const int64_t batch = work.q.shape()[0], heads = work.q.shape()[1], queries = work.q.shape()[2];
  const int64_t key_heads = work.k.shape()[1], keys = work.k.shape()[2], depth = work.k.shape()[3],
                width = work.v.shape()[3];
  // If the operands are dense, the batch axis merges with the heads, and one call does all
  // sequences.
  const bool are_dense =
      work.q.is_dense() && work.k.is_dense() && work.v.is_dense() && work.out.is_dense();
  const int64_t each = are_dense ? batch : 1, group = heads / key_heads;
  for (int64_t i = 0; i < batch; i += each) {
    const auto part = [&](const AnyView& x, const Shape& shape) {
      return x.slice(i, i + each).reshaped(shape);
    };
    attend_by_blocks(stream,
                     {part(work.q, {each * key_heads, group, queries, depth}),
                      part(work.k, {each * key_heads, keys, depth}),
                      part(work.v, {each * key_heads, keys, width}),
                      part(work.out, {each * key_heads, group, queries, width})},
                     work);
  }
}

void attention(const StreamAt& at, const AnyView& q, const AnyView& k, const AnyView& v,
               const AnyView& out, const AttentionOptions& options) {
  const Checks checks(kAttention, {&q, &k, &v, &out});
  const std::size_t rank = q.shape().rank();
  constexpr char kRule[] =
      "q of [heads, queries, depth], k of [key heads, keys, depth], v of [key heads, keys, width] "
      "and an output of [heads, queries, width], or equal batches of them, with key heads that "
      "divide the heads";
  checks.shapes((rank == 3 || rank == 4) && k.shape().rank() == rank && v.shape().rank() == rank &&
                    out.shape().rank() == rank,
                kRule);
  const auto sizes = [&](const AnyView& x) {
    return std::array{rank == 4 ? x.shape()[0] : 1, x.shape()[rank - 3], x.shape()[rank - 2],
                      x.shape()[rank - 1]};
  };
  const auto [batch, heads, queries, depth] = sizes(q);
  const int64_t key_heads = sizes(k)[1], keys = sizes(k)[2], width = sizes(v)[3];
  checks.shapes(sizes(k) == std::array{batch, key_heads, keys, depth} &&
                    sizes(v) == std::array{batch, key_heads, keys, width} &&
                    sizes(out) == std::array{batch, heads, queries, width} &&
                    (heads == 0 || (key_heads > 0 && heads % key_heads == 0)),
                kRule);
  if (out.size() == 0) return;
  checks.shapes(keys >= (options.causal ? queries : 1), "a key for each query to see");

  const Device device = static_cast<const Stream&>(at).device();
  const Stream stream =
      detail::runs_tasks(device) ? static_cast<const Stream&>(at) : host().default_stream();
  if (!detail::runs_tasks(device)) detail::note_fallback(kAttention, device);
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<int64_t>(depth, 1)));
  const auto batched = [&](const AnyView& x) {
    return rank == 4 ? x : x.reshaped(Shape(sizes(x)));
  };
  const auto input = [&](const AnyView& x) {
    return batched(detail::safe_from(kAttention, stream, x, out));
  };
  const detail::AttentionWork work{input(q),     input(k),       input(v),
                                   batched(out), options.causal, scale};
  detail::attend(stream, work);
}

void causal_attention(const StreamAt& at, const AnyView& qkv, std::int64_t heads,
                      const AnyView& cache, std::int64_t position, const AnyView& out) {
  const Stream& stream = at;
  const Checks checks(Attention::kName, {&qkv, &cache, &out});
  const int64_t width = detail::last_extent(out.shape());
  checks.shapes(out.shape().rank() == 2 && cache.shape().rank() == 2 && qkv.shape().rank() == 2 &&
                    qkv.shape()[0] == out.shape()[0] && qkv.shape()[1] == 3 * width &&
                    cache.shape()[1] == 2 * width,
                "[tokens, 3 * width], [capacity, 2 * width] and [tokens, width]");
  checks.number(heads > 0 && width % heads == 0, "a count that cuts the width in whole heads",
                heads);
  checks.number(position >= 0 && position <= cache.shape()[0] - out.shape()[0],
                "room in the cache from its position", position);
  if (out.overlaps(cache))
    throw Error(ErrorCode::kInvalidArgument, "causal_attention: the output overlaps the cache");
  if (out.size() == 0) return;
  const AnyView in = qkv.overlaps(out) || qkv.overlaps(cache) ? detail::copy_of(stream, qkv) : qkv;
  const AnyView past = cache.slice(0, position),
                fresh = cache.slice(position, position + out.shape()[0]);
  const auto is_plain = [&](const AnyView& x) { return x.is_dense() && x.dtype() == out.dtype(); };
  if (detail::Reals::has(out.dtype()) && is_plain(in) && is_plain(cache) && is_plain(out)) {
    // Ferry's own kernels for a few tokens are registered as implementations of `Attention`, so
    // this offer reaches them too.
    const auto dense = AnyTensor::from_dense;
    const auto offer = [&] {
      return detail::offer_outside(
          stream, Attention{dense(in), dense(past), dense(fresh), dense(out), heads});
    };
    if (detail::runs_with_room(offer)) return;
  }
  detail::require_readable(stream.device(), past);
  evaluate(Attention::kName, stream, fresh, keys_and_values(in));
  attend_to_known(stream, in, cache.slice(0, position + out.shape()[0]), out, heads);
}

}  // namespace ferry::ops
