// Causal attention for a few tokens on the host, with no temporaries.
#include <algorithm>
#include <cmath>

#include "ferry/ops/host/cpu.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::cpu {
namespace {

using ferry::detail::Mode;
using ferry::detail::OpenOperands;

/// Enqueues `work(row, data)` for each row, of about `cost` simple operations.
template <class Work>
void each_row(OpenOperands& open, std::int64_t rows, double cost, Work work) {
  open.enqueue([=](Data data) {
    share(rows, threads_for(rows * cost), [&](std::int64_t, std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) work(row, data);
    });
  });
  open.finish();
}

template <class T>
void compute(T /*type*/, const Stream& stream, const Attention& op) {
  const Where where(stream);
  const ferry::detail::Operand operands[] = {{&op.qkv, Mode::kRead},
                                             {&op.past, Mode::kRead},
                                             {&op.fresh, Mode::kWriteOnly},
                                             {&op.out, Mode::kWriteOnly}};
  OpenOperands open(where, operands);
  const std::int64_t width = op.out.shape()[1];
  const std::int64_t depth = width / op.heads;
  const std::int64_t position = op.past.shape()[0];
  const std::int64_t tokens = op.out.shape()[0];
  each_row(open, tokens * op.heads, 4.0 * (position + tokens) * depth,
           [=, heads = op.heads](std::int64_t job, Data data) {
             const T *const qkv = static_cast<T*>(data[0]), *const past = static_cast<T*>(data[1]);
             T *const fresh = static_cast<T*>(data[2]), *const y = static_cast<T*>(data[3]);
             const std::int64_t token = job / heads;
             const std::int64_t head = job % heads * depth;
             const T* const query = qkv + token * 3 * width + head;
             for (const std::int64_t part : {0L, width})
               std::copy_n(query + width + part, depth, fresh + token * 2 * width + part + head);

             // Earlier tokens' keys and values are in the cache, and these tokens' in the input.
             const Kernels<T>& math = kernels<T>();
             std::vector<T> weights(position + token + 1);
             const auto both = [&](std::int64_t part, auto action) {
               if (position != 0) action(past + part + head, 2 * width, position, weights.data());
               action(qkv + width + part + head, 3 * width, token + 1, weights.data() + position);
             };
             both(0, [&](const T* keys, std::int64_t stride, std::int64_t count, T* scores) {
               math.multiply(1, count, depth, 1 / std::sqrt(depth), {query, depth, false},
                             {keys, stride, true}, {scores, count, false});
             });
             math.softmax(std::ssize(weights), weights.data());
             T* const result = y + token * width + head;
             std::fill_n(result, depth, T());
             both(width,
                  [&](const T* values, std::int64_t stride, std::int64_t count, const T* shares) {
                    math.multiply(1, depth, count, 1, {shares, count, false},
                                  {values, stride, false}, {result, depth, false});
                  });
           });
}

[[gnu::constructor(102)]] void implement_attention() {
  for (const char* backend : {"native", "sim"}) {
    implement<Attention>(backend, [](const Stream& stream, const Attention& op) {
      // This code reads all the keys once for each token, so matrix products are faster for many
      // tokens.
      if (op.out.shape()[0] > 16) return false;
      build();  // So that a bad FERRY_CPU is the caller's error, not the stream's.
      detail::Reals::dispatch(op.out.dtype(), [&](auto type) { compute(type, stream, op); });
      return true;
    });
  }
}

}  // namespace
}  // namespace ferry::ops::cpu
