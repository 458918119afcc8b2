// The layers of image and recurrent networks. Their sizes are:
//   images       batch, channels, side, and 1 if each pixel's channels lie together
//   pools        those four, window, stride
//   convolution  those four, window, stride, outputs, groups, dilation, and 1 for TF32
//   recurrent    steps, batch, inputs, width, layers, directions, cell, and 1 for TF32
//   the rest     rows, columns
#include "benchmarks/shapes/making.h"

namespace sweep {
namespace {

using ferry::AnyView;

AnyView images(const Maker& m, const Shape& shape) {
  if (m.sizes[3] == 0) return m.random(shape);
  return m.random({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}
AnyView images(const Maker& m) {
  return images(m, {m.sizes[0], m.sizes[1], m.sizes[2], m.sizes[2]});
}

Work convolution(const Maker& m, bool is_gradient) {
  const int64_t window = m.sizes[4], outputs = m.sizes[6], groups = m.sizes[7],
                dilation = m.sizes[8];
  const ops::ConvolutionOptions options{m.sizes[5], window / 2 * dilation, dilation, groups,
                                        m.sizes[9] != 0};
  const AnyView x = images(m), weights = images(m, {outputs, m.sizes[1] / groups, window, window}),
                bias = m.random({outputs}),
                y = images(m, ops::convolution_shape(x.shape(), weights.shape(), options));
  if (!is_gradient) return with(m, ops::convolution, x, weights, bias, y, options, ops::Epilogue());
  return with(m, ops::convolution_gradient, x, weights, y, images(m), images(m, weights.shape()),
              bias, options);
}

/// A window of 0 is the whole image.
struct Pool {
  const Maker& m;
  ops::PoolOptions options{m.sizes[4], m.sizes[5], std::max<int64_t>(m.sizes[4] - 1, 0) / 2};
  AnyView x = images(m), y = images(m, ops::pool_shape(x.shape(), options));
};

/// As is usual, a channel's values are float32 whatever the images are.
AnyTensor for_channels(const Maker& m) {
  AnyTensor values(DType::kFloat32, {m.sizes[1]});
  ops::assign(m.s, values, ops::uniform(++m.seed) + 0.5);
  return values;
}

Work batch_norm(const Maker& m, bool training) {
  return with(m, ops::batch_norm, images(m), for_channels(m), for_channels(m), for_channels(m),
              for_channels(m), images(m), ops::BatchNormOptions{training});
}

Work recurrent(const Maker& m, bool trains) {
  const int64_t steps = m.sizes[0], batch = m.sizes[1], inputs = m.sizes[2], width = m.sizes[3],
                directions = m.sizes[5];
  const ops::RecurrentOptions options{static_cast<ops::Cell>(m.sizes[6]), directions == 2,
                                      m.sizes[7] != 0};
  const int64_t rows = width * (options.cell == ops::Cell::kLstm  ? 4
                                : options.cell == ops::Cell::kGru ? 3
                                                                  : 1);
  const auto small = [&](const Shape& shape) {
    AnyTensor x = m.random(shape);
    ops::scal(m.s, 0.5 / std::sqrt(width), x);
    return x;
  };
  std::vector<ops::RecurrentWeights> weights, dweights;
  for (int64_t i = 0; i < m.sizes[4] * directions; ++i) {
    for (auto* list : {&weights, &dweights}) {
      list->push_back({small({rows, i < directions ? inputs : directions * width}),
                       small({rows, width}), small({rows}), small({rows})});
    }
  }
  const Shape state{weights.size(), batch, width};
  const ops::RecurrentState last{m.empty(state),
                                 options.cell == ops::Cell::kLstm ? m.empty(state) : AnyView()};
  const AnyTensor x = m.random({steps, batch, inputs}), dx = m.empty(x.shape()),
                  y = m.empty({steps, batch, directions * width}), dy = m.random(y.shape());
  return [=, s = m.s] {
    ops::RecurrentTape tape;
    ops::recurrent(s, x, weights, {}, y, last, options, trains ? &tape : nullptr);
    if (trains) ops::recurrent_gradient(s, tape, dy, {}, dx, dweights, {});
  };
}

std::vector<int64_t> of_images(Dice& dice, int64_t channels, double most) {
  const auto elements = static_cast<double>(dice.between(1e4, most));
  const int64_t side =
      dice.between(7, std::min(224.0, std::sqrt(elements / static_cast<double>(channels))));
  return {std::clamp<int64_t>(static_cast<int64_t>(elements) / (channels * side * side), 1, 512),
          channels, side, dice.coin()};
}

std::vector<int64_t> of_convolution(Dice& dice) {
  int64_t channels = dice.aligned_or_odd(dice.between(8, 1024)),
          outputs = dice.aligned_or_odd(dice.between(8, 1024)), groups = 1;
  int64_t window = dice.one_of({1, 1, 3, 3, 3, 5});
  switch (dice.one_of({0, 0, 0, 0, 0, 1, 2, 3})) {
    case 1:  // A network's first layer.
      channels = 3, outputs = dice.one_of({16, 32, 64, 96}), window = dice.one_of({3, 5, 7});
      break;
    case 2:  // Depthwise.
      groups = outputs = channels, window = dice.one_of({3, 3, 5, 7});
      break;
    case 3:
      groups = dice.one_of({2, 4, 32}), channels = outputs = groups * dice.one_of({4, 8, 16, 32});
      break;
    default:
      break;
  }
  // Neither y nor the products should be far beyond the other cases.
  const auto each = static_cast<double>(window * window * outputs) / static_cast<double>(groups);
  std::vector<int64_t> sizes =
      of_images(dice, channels,
                dice.most / std::max({1.0, static_cast<double>(outputs) / channels, each / 1000}));
  sizes.insert(sizes.end(), {window, dice.one_of({1, 1, 2}), outputs, groups,
                             window == 3 ? dice.one_of({1, 1, 1, 2}) : 1, dice.coin()});
  return sizes;
}

}  // namespace

const Operations& layers() {
  static const Operations kAll{
      {"convolution", [](const Maker& m) { return convolution(m, false); }},
      {"convolution_gradient", [](const Maker& m) { return convolution(m, true); }},
      {"max_pool",
       [](const Maker& m) {
         const Pool p{m};
         return with(m, ops::max_pool, p.x, p.y, p.options);
       }},
      {"max_pool_gradient",
       [](const Maker& m) {
         const Pool p{m};
         return with(m, ops::max_pool_gradient, p.x, p.y, images(m), p.options);
       }},
      {"average_pool",
       [](const Maker& m) {
         const Pool p{m};
         return with(m, ops::average_pool, p.x, p.y, p.options);
       }},
      {"average_pool_gradient",
       [](const Maker& m) {
         const Pool p{m};
         return with(m, ops::average_pool_gradient, p.y, p.x, p.options);
       }},
      {"batch_norm", [](const Maker& m) { return batch_norm(m, true); }},
      {"batch_norm_inference", [](const Maker& m) { return batch_norm(m, false); }},
      {"batch_norm_gradient",
       [](const Maker& m) {
         return with(m, ops::batch_norm_gradient, images(m), for_channels(m), AnyView(), AnyView(),
                     images(m), images(m), for_channels(m), for_channels(m),
                     ops::BatchNormOptions{true});
       }},
      {"local_response_norm",
       [](const Maker& m) {
         return with(m, ops::local_response_norm, images(m), images(m),
                     ops::LocalResponseOptions());
       }},
      {"local_response_norm_gradient",
       [](const Maker& m) {
         return with(m, ops::local_response_norm_gradient, images(m), images(m), images(m),
                     ops::LocalResponseOptions());
       }},
      {"recurrent", [](const Maker& m) { return recurrent(m, false); }},
      {"recurrent_training", [](const Maker& m) { return recurrent(m, true); }},
      {"dropout",
       [](const Maker& m) {
         return assigning(m, m.matrix(), [x = m.matrix()] { return ops::dropout(x, 0.25, 1); });
       }},
      {"dropout_gradient", [](const Maker& m) { return layers().at("dropout")(m); }},
      {"embedding_gradient",
       [](const Maker& m) {
         return with(m, ops::embedding_gradient, m.indices(m.rows, m.rows), m.matrix(), m.matrix());
       }},
      {"sgd",
       [](const Maker& m) {
         return with(m, ops::sgd, m.matrix(), m.matrix(), m.matrix(), 1e-3, ops::SgdOptions());
       }},
      {"adam",
       [](const Maker& m) {
         const AnyTensor squares = m.matrix();
         ops::assign(m.s, squares, squares * squares);
         return with(m, ops::adam, m.matrix(), m.matrix(), m.matrix(), squares, 1e-3, 10,
                     ops::AdamOptions());
       }},
  };
  return kAll;
}

std::vector<int64_t> sizes_of_layer(const std::string& layer, Dice& dice) {
  if (layer.starts_with("convolution")) return of_convolution(dice);
  if (layer.starts_with("recurrent")) {
    const double scale = std::sqrt(dice.most / 1e8);
    return {dice.between(4, 256 * scale),
            dice.between(1, 256 * scale),
            dice.aligned_or_odd(dice.between(8, 1024 * scale)),
            dice.aligned_or_odd(dice.between(16, 1024 * scale)),
            dice.one_of({1, 1, 2, 3}),
            dice.one_of({1, 2}),
            dice.one_of({0, 1, 2, 2, 2, 3, 3}),
            dice.coin()};
  }
  const bool is_pool = layer.find("pool") != std::string::npos;
  if (!is_pool && layer.find("norm") == std::string::npos) {
    const int64_t elements = dice.between(1e4, dice.most),
                  columns = dice.aligned_or_odd(dice.between(8, 4096));
    return {elements / columns, columns};
  }
  std::vector<int64_t> sizes =
      of_images(dice, dice.aligned_or_odd(dice.between(3, 2048)), dice.most);
  const int64_t window = dice.one_of({0, 2, 2, 3, 3, 5});
  if (is_pool)
    sizes.insert(sizes.end(), {window, window == 0 ? 0 : window == 2 ? 2 : dice.one_of({1, 2, 2})});
  return sizes;
}

}  // namespace sweep
