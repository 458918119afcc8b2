// There is no copy, wait or eviction here: each operation's accesses bring what it needs.
#include "examples/language/model.h"

#include <algorithm>

#include "ferry/ops/ops.h"

namespace gpt2 {
namespace {

namespace ops = ferry::ops;

// The vocabulary is scored in parts, so that no operand is much larger than a layer's matrices.
constexpr std::int64_t kWordsAtATime = 8192;

Tensor floats(const ferry::Shape& shape, const char* name) {
  return {ferry::DType::kFloat32, shape, name};
}

}  // namespace

Model::Model(const ferry::Stream& stream, Weights weights, std::int64_t capacity)
    : stream_(stream), weights_(std::move(weights)) {
  if (capacity > weights_.positions.shape()[0]) {
    throw ferry::Error(ferry::ErrorCode::kInvalidArgument,
                       "the text would have " + std::to_string(capacity) +
                           " tokens, and the model takes " +
                           std::to_string(weights_.positions.shape()[0]));
  }
  caches_.resize(weights_.layers.size());
  for (Tensor& cache : caches_) cache = floats({capacity, 2 * weights_.tokens.shape()[1]}, "cache");
}

void Model::feed(std::span<const int> tokens, const Tensor& logits) {
  const std::int64_t count = std::ssize(tokens);
  const std::int64_t width = weights_.tokens.shape()[1];
  const Tensor x = floats({count, width}, "residual");
  const Tensor mixed = floats({count, width}, "mixed");
  const Tensor qkv = floats({count, 3 * width}, "qkv");
  const Tensor inner = floats({count, weights_.layers[0].mlp_in.bias.size()}, "inner");
  const auto norm = [&](const Weights::Affine& with) {
    ops::layer_norm(stream_, x, with.weight, with.bias, mixed, weights_.epsilon);
  };
  const auto dense = [&](const Tensor& in, const Weights::Affine& with, const Tensor& out,
                         const ops::LinearOptions& options) {
    ops::linear(stream_, in, with.weight, with.bias, out, options);
  };

  for (std::int64_t i = 0; i < count; ++i) {
    ops::assign(stream_, x.slice(i, i + 1),
                ops::Expr(weights_.tokens.slice(tokens[i], tokens[i] + 1)) +
                    weights_.positions.slice(position_ + i, position_ + i + 1));
  }
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    const Weights::Layer& layer = weights_.layers[i];
    norm(layer.attention_norm);
    dense(mixed, layer.attention, qkv, {});
    ops::causal_attention(stream_, qkv, weights_.heads, caches_[i], position_, mixed);
    dense(mixed, layer.attention_out, x, {.accumulate = true});
    norm(layer.mlp_norm);
    dense(mixed, layer.mlp_in, inner, {ops::Activation::kGelu});
    dense(inner, layer.mlp_out, x, {.accumulate = true});
  }
  norm(weights_.final_norm);
  position_ += count;

  Tensor last = mixed.slice(count - 1, count);
  last.reshape({width});
  for (std::int64_t first = 0; first < logits.shape()[0]; first += kWordsAtATime) {
    const std::int64_t end = std::min(first + kWordsAtATime, logits.shape()[0]);
    ops::gemv(stream_, weights_.tokens.slice(first, end), last, logits.slice(first, end));
  }
}

}  // namespace gpt2
