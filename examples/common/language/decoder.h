// Continuing a text with the likeliest token, on any device, whether or not the model fits there.
#pragma once

#include <optional>
#include <span>

#include "examples/common/language/model.h"

namespace language {

class Decoder {
 public:
  /// For up to `capacity` tokens of input. Throws `kInvalidArgument` if the model has fewer places.
  /// The model must outlive this.
  Decoder(const ferry::Stream& stream, const Model& model, std::int64_t capacity);

  /// Starts a text, and returns its next token. Blocks.
  int start(std::span<const int> prompt);
  /// Adds the token that was returned last, and returns the next. Each call launches the same
  /// graph: the token and its position are in tensors.
  int next();

  /// The scores that the last token was chosen from.
  const Tensor& logits() const noexcept { return logits_; }

 private:
  /// Looking up a token's vector on the device brings the whole embedding table there. So under a
  /// memory budget the host does the lookup.
  bool embeds_on_host() const;
  void choose_from(const Tensor& last) const;
  int chosen() const;

  ferry::Stream stream_;
  const Model& model_;
  std::vector<Cache> caches_;
  Tensor input_, logits_;
  ferry::SharedTensor<std::int32_t> token_{{1}, "token"};
  ferry::SharedTensor<std::int64_t> position_{{}, "position"};
  std::optional<ferry::Graph> step_;
};

}  // namespace language
