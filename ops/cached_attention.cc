// A step of decoding: the new keys and values go into their caches, and the queries attend to
// those.
#include <cmath>

#include "ferry/ops/detail/attention_work.h"
#include "ferry/ops/detail/outside.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/rows.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/nn.h"

namespace ferry::ops {
namespace {

using detail::evaluate;
using detail::Graph;
using detail::is_given;
using std::int64_t;

constexpr char kCachedAttention[] = "cached_attention";

/// Sets `out` to `x` times `factor`, rotated as by `rotary` if there are frequencies. Both are
/// [tokens, heads, depth].
void turn(const Stream& stream, const AnyView& x, const AnyView& frequencies, const Expr& position,
          const Expr& factor, const AnyView& out) {
  if (!is_given(frequencies)) return evaluate(kCachedAttention, stream, out, x * factor);
  const auto half = [](const AnyView& rows, int64_t which) {
    const Shape& shape = rows.shape();
    return rows.block(
        {{0, shape[0]}, {0, shape[1]}, {which * shape[2] / 2, (which + 1) * shape[2] / 2}});
  };
  const DType dtype = detail::computed_for(x.dtype());
  const Expr angle = cast(position + Graph::position(2), dtype) * frequencies;
  const Expr a = half(x, 0) * factor, b = half(x, 1) * factor, cosine = cos(angle),
             sine = sin(angle);
  const Expr turned_a = a * cosine - b * sine, turned_b = b * cosine + a * sine;
  const AnyView first = half(out, 0), second = half(out, 1);
  evaluate(stream, {kCachedAttention, first.shape(),
                    std::array<detail::Result, 2>{{{first, turned_a}, {second, turned_b}}}});
}

/// [tokens, heads, depth] as [1, heads, tokens, depth].
AnyView by_heads(const AnyView& x) {
  const Shape& shape = x.shape();
  return x.permute({1, 0, 2}).reshaped({1, shape[1], shape[0], shape[2]});
}

void attend_from(const Stream& stream, const detail::CachedAttentionWork& work, int64_t position) {
  const int64_t end = position + work.q.shape()[0];
  for (const AnyView* cache : {&work.keys, &work.values})
    detail::require_readable(stream.device(), cache->slice(0, position));
  const AnyView q = AnyTensor(work.q.dtype(), work.q.shape(), "turned queries");
  turn(stream, work.q, work.frequencies, position, 1, q);
  turn(stream, work.k, work.frequencies, position, 1, work.keys.slice(position, end));
  evaluate(kCachedAttention, stream, work.values.slice(position, end), work.v);
  detail::attend(
      stream, {by_heads(q), by_heads(work.keys.slice(0, end)), by_heads(work.values.slice(0, end)),
               by_heads(work.out), true, work.scale});
}

/// `first` is negative if there is no room.
void put_rows(const Stream& stream, const AnyView& rows, const AnyView& first,
              const AnyView& cache) {
  if (cpu::try_put_rows(stream, rows, first, cache)) return;
  const Expr token = Graph::position(2) - Expr(first);
  const Expr is_new = less_equal(0, first) * less_equal(0, token) * less(token, rows.shape()[0]);
  evaluate(kCachedAttention, stream, cache, select(is_new, Graph::gather(rows, 2, token), cache));
}

void attend_from_tensor(const Stream& stream, const detail::CachedAttentionWork& work) {
  if (gpu::try_attend(stream, work)) return;
  const Expr position = cast(work.position, DType::kInt64);
  const Expr has_room =
      less_equal(0, position) * less_equal(position, work.keys.shape()[0] - work.q.shape()[0]);
  const AnyView first = AnyTensor(DType::kInt64, {}, "the first new row"),
                first_seen = AnyTensor(DType::kInt64, {}, "the first new row");
  const Expr or_none = select(has_room, position, -1), or_zero = select(has_room, position, 0);
  evaluate(stream, {kCachedAttention,
                    {},
                    std::array<detail::Result, 2>{{{first, or_none}, {first_seen, or_zero}}}});

  const AnyView q = AnyTensor(work.q.dtype(), work.q.shape(), "turned queries"),
                k = AnyTensor(work.keys.dtype(), work.k.shape(), "new keys"),
                v = AnyTensor(work.values.dtype(), work.v.shape(), "new values");
  turn(stream, work.q, work.frequencies, first_seen, select(has_room, 1.0, NAN), q);
  turn(stream, work.k, work.frequencies, first_seen, 1, k);
  evaluate(kCachedAttention, stream, v, work.v);
  put_rows(stream, k, first, work.keys);
  put_rows(stream, v, first, work.values);
  detail::attend(stream, {by_heads(q), by_heads(work.keys), by_heads(work.values),
                          by_heads(work.out), true, work.scale, first_seen});
}

}  // namespace

void cached_attention(const StreamAt& at, const AnyView& q, const AnyView& k, const AnyView& v,
                      const AnyView& keys, const AnyView& values, const Expr& position,
                      const AnyView& out, const CachedAttentionOptions& options) {
  const detail::Checks checks(kCachedAttention, {&q, &k, &v, &keys, &values, &out});
  const Shape &asked = q.shape(), &added = k.shape();
  checks.shapes(
      asked.rank() == 3 && added.rank() == 3 && keys.shape().rank() == 3 && out.shape() == asked &&
          v.shape() == added && values.shape() == keys.shape() &&
          added == keys.shape().with_rows(asked[0]) && added[2] == asked[2] &&
          (asked[1] == 0 || (added[1] > 0 && asked[1] % added[1] == 0)),
      "q and an output of [tokens, heads, depth], k and v of [tokens, key heads, depth] and "
      "caches of [capacity, key heads, depth], with key heads that divide the heads");
  const AnyView& frequencies = options.frequencies;
  checks.shapes(
      !is_given(frequencies) || (frequencies.dtype() == DType::kFloat32 && asked[2] % 2 == 0 &&
                                 frequencies.shape() == Shape{asked[2] / 2}),
      "an even depth, and float32 frequencies of [depth / 2]", &frequencies);
  checks.outputs({&keys, &values, &out});
  const int64_t last_place = keys.shape()[0] - asked[0];
  const detail::Node& root = Graph::root(position);
  const bool is_number = root.op == detail::Op::kNumber;
  if (is_number) {
    const double row = root.number.real;
    checks.option(row >= 0 && row <= static_cast<double>(last_place) && row == std::floor(row),
                  "room in the caches from its position", row);
  } else if (root.op == detail::Op::kTensor && root.view().shape().rank() == 0) {
    checks.indices(root.view());
    checks.number(last_place >= 0, "caches with room for the tokens", asked[0]);
  } else {
    throw Error(ErrorCode::kInvalidArgument,
                "cached_attention needs a position that is a number or a tensor of rank 0");
  }
  if (out.size() == 0) return;

  const Device device = static_cast<const Stream&>(at).device();
  const Stream stream =
      detail::runs_tasks(device) ? static_cast<const Stream&>(at) : host().default_stream();
  if (!detail::runs_tasks(device)) detail::note_fallback(kCachedAttention, device);
  const auto input = [&](const AnyView& x) {
    if (!is_given(x)) return x;
    detail::require_readable(stream.device(), x);
    return detail::apart_from(stream, x, {&keys, &values, &out});
  };
  const detail::CachedAttentionWork work{input(q),
                                         input(k),
                                         input(v),
                                         keys,
                                         values,
                                         is_number ? AnyView() : input(root.view()),
                                         out,
                                         input(frequencies),
                                         options.scale.value_or(1 / std::sqrt(asked[2]))};
  is_number ? attend_from(stream, work, static_cast<int64_t>(root.number.real))
            : attend_from_tensor(stream, work);
}

}  // namespace ferry::ops
