// A ResNet with timm's names for its tensors, for inference on any device.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferry/ferry.h"
#include "ferry/ops/ops.h"

namespace resnet {

using Tensor = ferry::SharedTensor<float>;

/// A convolution, with the batch normalisation that follows it folded in.
struct Layer {
  ferry::AnyView weights;
  Tensor bias;
  ferry::ops::ConvolutionOptions options;
};

struct Block {
  std::vector<Layer> layers;  // Two, or three in a bottleneck.
  std::optional<Layer> shortcut = {};
  /// Whether the shortcut halves the image by averages, as in ResNet-D, and not by a stride.
  bool averages = false;
};

class Network {
 public:
  /// Throws `std::runtime_error` for a tensor that is missing, does not fit, or has no place in a
  /// ResNet.
  Network(std::map<std::string, ferry::AnyTensor> tensors, bool allow_tf32);

  std::int64_t classes() const { return classifier_.shape()[0]; }
  /// From [batch, channels, height, width] to [batch, classes]. Waits for nothing.
  Tensor logits(const ferry::Stream& stream, const ferry::AnyView& images) const;

 private:
  std::vector<Layer> stem_;
  std::vector<Block> blocks_;
  ferry::AnyTensor classifier_, classifier_bias_;
};

}  // namespace resnet
