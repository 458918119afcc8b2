#include "examples/resnet/resnet.h"

#include <stdexcept>

namespace resnet {
namespace {

namespace ops = ferry::ops;
using ferry::AnyView;
using ferry::Shape;

/// With each pixel's channels together in memory, which is the faster order on every device.
AnyView new_images(const Shape& shape) {
  return Tensor({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}

/// Hands out each of a checkpoint's tensors once, so that those left over can be named.
class Reader {
 public:
  Reader(std::map<std::string, ferry::AnyTensor> tensors, bool allow_tf32)
      : tensors_(std::move(tensors)), allow_tf32_(allow_tf32) {
    std::erase_if(tensors_,
                  [](const auto& entry) { return entry.first.ends_with(".num_batches_tracked"); });
  }

  bool has(const std::string& layer) const { return tensors_.contains(layer + ".weight"); }

  /// An extent of -1 may be anything.
  ferry::AnyTensor take(const std::string& name, const std::vector<std::int64_t>& extents) {
    const auto entry = tensors_.extract(name);
    if (!entry)
      throw std::runtime_error("the model has no tensor '" + name +
                               "', so it is not one of timm's ResNets");
    const ferry::AnyTensor& x = entry.mapped();
    const auto suits = [](std::int64_t given, std::int64_t wanted) {
      return wanted < 0 ? given > 0 : given == wanted;
    };
    if (!std::ranges::equal(x.shape().extents(), extents, suits) ||
        !(x.dtype() == ferry::DType::kFloat32 || x.dtype() == ferry::DType::kFloat64 ||
          x.dtype() == ferry::DType::kFloat16 || x.dtype() == ferry::DType::kBFloat16))
      throw std::runtime_error("tensor '" + name + "' of " + to_string(x.dtype()) + ' ' +
                               to_string(x.shape()) + " does not suit its layer");
    return x;
  }

  /// `inputs` is the channels that it gets, or 0 for the first layer.
  Layer layer(const std::string& convolution, const std::string& norm, std::int64_t inputs,
              std::int64_t stride) {
    const ferry::AnyTensor weights = take(convolution + ".weight", {-1, -1, -1, -1});
    const Shape& shape = weights.shape();
    if (inputs % shape[1] != 0)
      throw std::runtime_error("tensor '" + convolution + ".weight' of " + to_string(shape) +
                               " does not suit " + std::to_string(inputs) + " channels");
    const auto each = [&](const char* name) {
      return take(norm + name, {shape[0]}).reshaped({shape[0], 1, 1, 1});
    };
    const ops::Expr scale = each(".weight") / ops::sqrt(each(".running_var") + 1e-5);
    const Layer made{new_images(shape),
                     Tensor({shape[0]}),
                     {.stride = stride,
                      .padding = {shape[2] / 2, shape[3] / 2},
                      .groups = std::max<std::int64_t>(inputs / shape[1], 1),
                      .allow_tf32 = allow_tf32_}};
    ops::assign(ferry::host(), made.weights, weights * scale);
    ops::assign(ferry::host(), made.bias.reshaped({shape[0], 1, 1, 1}),
                each(".bias") - each(".running_mean") * scale);
    return made;
  }

  Block block(const std::string& name, std::int64_t inputs, std::int64_t stride) {
    Block made;
    // The first 3 x 3 convolution has the stride.
    const int count = has(name + "conv3") ? 3 : 2;
    for (int i = 1; i <= count; ++i) {
      const std::string number = std::to_string(i);
      made.layers.push_back(layer(name + "conv" += number, name + "bn" += number,
                                  i == 1 ? inputs : made.layers.back().bias.shape()[0],
                                  i == count - 1 ? stride : 1));
    }
    if (has(name + "downsample.0")) {
      made.shortcut = layer(name + "downsample.0", name + "downsample.1", inputs, stride);
    } else if (has(name + "downsample.1")) {
      made.shortcut = layer(name + "downsample.1", name + "downsample.2", inputs, 1);
      made.averages = stride > 1;
    }
    return made;
  }

  void require_all_taken() const {
    if (!tensors_.empty())
      throw std::runtime_error("the model's tensor '" + tensors_.begin()->first +
                               "' has no place in a ResNet of basic or bottleneck blocks");
  }

 private:
  std::map<std::string, ferry::AnyTensor> tensors_;
  bool allow_tf32_;
};

AnyView apply(const ferry::Stream& s, const Layer& layer, const AnyView& x,
              const ops::Epilogue& epilogue) {
  AnyView y = new_images(ops::convolution_shape(x.shape(), layer.weights.shape(), layer.options));
  ops::convolution(s, x, layer.weights, layer.bias, y, layer.options, epilogue);
  return y;
}

AnyView pooled(const ferry::Stream& s, decltype(ops::max_pool)& pool, const AnyView& x,
               const ops::PoolOptions& options) {
  AnyView y = new_images(ops::pool_shape(x.shape(), options));
  pool(s, x, y, options);
  return y;
}

AnyView apply(const ferry::Stream& s, const Block& block, AnyView x) {
  AnyView residual = x;
  if (block.averages) residual = pooled(s, ops::average_pool, x, {.window = 2, .round_up = true});
  if (block.shortcut) residual = apply(s, *block.shortcut, residual, {});
  for (const Layer& layer : block.layers)
    x = apply(s, layer, x,
              {&layer == &block.layers.back() ? residual : AnyView(), ops::Activation::kRelu});
  return x;
}

}  // namespace

Network::Network(std::map<std::string, ferry::AnyTensor> tensors, bool allow_tf32) {
  Reader reader(std::move(tensors), allow_tf32);
  const auto outputs = [](const std::vector<Layer>& layers) {
    return layers.back().bias.shape()[0];
  };
  if (reader.has("conv1.0")) {  // Three small windows in place of one large one.
    stem_.push_back(reader.layer("conv1.0", "conv1.1", 0, 2));
    stem_.push_back(reader.layer("conv1.3", "conv1.4", outputs(stem_), 1));
    stem_.push_back(reader.layer("conv1.6", "bn1", outputs(stem_), 1));
  } else {
    stem_.push_back(reader.layer("conv1", "bn1", 0, 2));
  }
  std::int64_t channels = outputs(stem_);
  for (int stage = 1; stage <= 4; ++stage) {
    for (int i = 0;; ++i) {
      const std::string name = "layer" + std::to_string(stage) + '.' + std::to_string(i) + '.';
      if (i > 0 && !reader.has(name + "conv1")) break;
      blocks_.push_back(reader.block(name, channels, stage > 1 && i == 0 ? 2 : 1));
      channels = outputs(blocks_.back().layers);
    }
  }
  const auto as_float = [](const ferry::AnyTensor& x) {
    const Tensor copy(x.shape());
    ops::assign(ferry::host(), copy, x);
    return copy;
  };
  classifier_ = as_float(reader.take("fc.weight", {-1, channels}));
  classifier_bias_ = as_float(reader.take("fc.bias", {classifier_.shape()[0]}));
  reader.require_all_taken();
}

Tensor Network::logits(const ferry::Stream& stream, const AnyView& images) const {
  const std::int64_t channels = stem_[0].weights.shape()[1];
  if (images.shape().rank() != 4 || images.shape()[1] != channels || images.shape()[2] == 0 ||
      images.shape()[3] == 0) {
    throw std::runtime_error("the model takes images of [batch, " + std::to_string(channels) +
                             ", height, width], and got " + to_string(images.shape()));
  }
  AnyView x = new_images(images.shape());
  ops::assign(stream, x, images);
  for (const Layer& layer : stem_)
    x = apply(stream, layer, x, {.activation = ops::Activation::kRelu});
  x = pooled(stream, ops::max_pool, x, {.window = 3, .stride = 2, .padding = 1});
  for (const Block& block : blocks_) x = apply(stream, block, std::move(x));
  x = pooled(stream, ops::average_pool, x, {});
  const Tensor result({x.shape()[0], classes()}, "logits");
  ops::linear(stream, x.reshaped({x.shape()[0], x.shape()[1]}), classifier_, classifier_bias_,
              result, {.transposed = true});
  return result;
}

}  // namespace resnet
