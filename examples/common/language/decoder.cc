#include "examples/common/language/decoder.h"

#include <algorithm>

namespace language {
namespace {

namespace ops = ferry::ops;

/// How many tokens of a prompt go through the model together. More would take more memory and be no
/// faster.
constexpr std::size_t kTokensAtATime = 512;

}  // namespace

Decoder::Decoder(const ferry::Stream& stream, const Model& model, std::int64_t capacity)
    : stream_(stream),
      model_(model),
      input_(floats({1, model.sizes().width}, "residual")),
      logits_(floats({model.sizes().vocabulary}, "logits")) {
  const Model::Sizes& sizes = model.sizes();
  if (capacity > sizes.context) {
    throw ferry::Error(ferry::ErrorCode::kInvalidArgument,
                       "the text would have " + std::to_string(capacity) +
                           " tokens, and the model takes " + std::to_string(sizes.context));
  }
  for (std::int64_t i = 0; i < sizes.layers; ++i) {
    const Tensor both = floats({2 * capacity, sizes.key_heads, sizes.depth}, "cache");
    ops::assign(stream_, both, 0);
    caches_.push_back({both.slice(0, capacity), both.slice(capacity, 2 * capacity)});
  }
}

bool Decoder::embeds_on_host() const { return stream_.device().memory_budget() != UINT64_MAX; }

int Decoder::start(std::span<const int> prompt) {
  const ferry::Stream embedder = embeds_on_host() ? ferry::host().default_stream() : stream_;
  for (std::size_t first = 0; first < prompt.size(); first += kTokensAtATime) {
    const auto some = prompt.subspan(first, std::min(kTokensAtATime, prompt.size() - first));
    const Tensor x = floats({some.size(), model_.sizes().width}, "residual");
    ops::assign(embedder, position_, first);
    model_.embed(embedder, ferry::adopt(std::vector(some.begin(), some.end())), position_, x);
    const Tensor last = model_.transform(stream_, x, first, caches_);
    if (first + some.size() == prompt.size()) choose_from(last);
  }
  ops::assign(stream_, position_, prompt.size());
  return chosen();
}

int Decoder::next() {
  if (!step_) {
    step_ = ferry::Graph::capture(stream_, [&] {
      if (!embeds_on_host()) model_.embed(stream_, token_, position_, input_);
      const Tensor last = model_.transform(stream_, input_, position_, caches_);
      ops::assign(stream_, position_, position_ + 1);
      choose_from(last);
    });
  }
  if (embeds_on_host()) model_.embed(ferry::host(), token_, position_, input_);
  step_->launch(stream_);
  return chosen();
}

// Under a memory budget the vocabulary is scored in parts, so that some rows of `scorer` can stay
// on the device while the others stream through it.
void Decoder::choose_from(const Tensor& last) const {
  const Tensor& scorer = model_.scorer();
  const std::size_t words = scorer.shape()[0], each = scorer.size_bytes() / words;
  const std::size_t part =
      std::max<std::uint64_t>(stream_.device().memory_budget() / 8 / each / 64 * 64, 64);
  for (std::size_t first = 0, end = 0; first < words; first = end) {
    end = first + std::min(part, words - first);
    ops::gemv(stream_, scorer.slice(first, end), last.reshaped({last.size()}),
              logits_.slice(first, end));
  }
  ops::argmax(stream_, logits_, token_);
}

int Decoder::chosen() const {
  const auto token = token_.read(ferry::host());
  return *token.data();
}

}  // namespace language
