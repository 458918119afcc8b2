#include "examples/cnn/image_networks.h"

#include <cmath>
#include <stdexcept>

#include "ferry/ops/ops.h"

namespace cnn {
namespace {

namespace ops = ferry::ops;
using namespace classifier;
using ferry::AnyView;
using ferry::Shape;
using std::int64_t;

constexpr ops::Activation kRelu = ops::Activation::kRelu;

int64_t side_of(int64_t pixels) {
  const int64_t side = std::llround(std::sqrt(pixels));
  if (side == 0 || side * side != pixels)
    throw std::runtime_error("a row of " + std::to_string(pixels) +
                             " values is not a square image");
  return side;
}

/// Counts the steps in a tensor. A graph would keep a plain number as it was when captured.
using Counter = ferry::SharedTensor<int64_t>;

Counter no_steps() { return ferry::adopt(std::vector<int64_t>{0}).reshaped({}); }

/// A parameter, with its gradient and the optimiser's state for it.
struct Parameter {
  Parameter(const Shape& shape, double spread)
      : value(initial(shape, static_cast<float>(spread), "a parameter")),
        gradient(shape),
        first(initial(shape, 0, "an optimiser's state")),
        second(initial(shape, 0, "an optimiser's state")) {}

  Matrix value, gradient, first, second;
};

/// The weights have the outputs along their first axis.
struct Layer {
  explicit Layer(const Shape& shape)
      : weights(shape,
                std::sqrt(6.0 * static_cast<double>(shape[0]) / static_cast<double>(shape.size()))),
        bias({shape[0]}, 0) {}

  Matrix dense(const ferry::Stream& s, const AnyView& x, ops::Activation activation = {}) const {
    const Matrix y({x.shape()[0], bias.value.size()});
    ops::linear(s, x, weights.value, bias.value, y, {.activation = activation, .transposed = true});
    return y;
  }
  /// Sets the parameters' gradients, and returns that of x.
  Matrix dense_gradient(const ferry::Stream& s, const AnyView& x, const Matrix& dy) const {
    ops::gemm(s, dy, x, weights.gradient, {.transpose_a = true});
    ops::sum(s, dy, bias.gradient.reshaped({1, bias.value.size()}));
    const Matrix dx(x.shape());
    ops::gemm(s, dy, weights.value, dx);
    return dx;
  }

  Parameter weights, bias;
};

/// Replaces the logits with their gradient.
void measure_loss(const ferry::Stream& s, const Matrix& logits, const Labels& labels,
                  const Matrix& loss) {
  ops::cross_entropy(s, logits, labels, loss);
  ops::cross_entropy_gradient(s, logits, labels, logits);
}

class Convolutional : public Model {
 public:
  Convolutional(const ferry::Stream& stream, int64_t side, int64_t hidden, int64_t classes)
      : Model(stream),
        side_(side),
        pool_{.window = std::min<int64_t>(2, side)},
        third_({hidden, ops::pool_shape({1, kChannels, side, side}, pool_).size()}),
        last_({classes, hidden}) {}

  void train(const Matrix& batch, const Labels& labels, const Rate& rate,
             const Matrix& loss) override {
    const ferry::Stream& s = stream_;
    ops::assign(s, step_, step_ + 1);
    const Activations a = forward(batch, kDropout, step_);
    measure_loss(s, a.logits, labels, loss);
    const auto through_relu = [&](const Matrix& y, const Matrix& dy) {
      ops::assign(s, dy, ops::activation_gradient(kRelu, y, dy));
      return dy;
    };
    const Matrix dhidden = through_relu(a.hidden, last_.dense_gradient(s, a.hidden, a.logits));
    const Matrix dkept = third_.dense_gradient(s, a.kept, dhidden);
    ops::assign(s, dkept, ops::dropout(dkept, kDropout, step_));
    const Matrix dsecond(a.second.shape()), dfirst(a.first.shape());
    ops::max_pool_gradient(s, a.second, dkept.reshaped(ops::pool_shape(a.second.shape(), pool_)),
                           dsecond, pool_);
    ops::convolution_gradient(s, a.first, second_.weights.value, through_relu(a.second, dsecond),
                              dfirst, second_.weights.gradient, second_.bias.gradient, kSameSize);
    ops::convolution_gradient(s, a.images, first_.weights.value, through_relu(a.first, dfirst), {},
                              first_.weights.gradient, first_.bias.gradient, kSameSize);
    for (const Layer* layer : {&first_, &second_, &third_, &last_}) {
      for (const Parameter* p : {&layer->weights, &layer->bias})
        ops::sgd(s, p->gradient, p->value, p->first, formula_for(rate), {.weight_decay = 1e-4});
    }
  }

 private:
  static constexpr int64_t kChannels = 32;
  static constexpr double kDropout = 0.25;
  static constexpr ops::ConvolutionOptions kSameSize{.padding = 1};

  struct Activations {
    Matrix images, first, second, kept, hidden, logits;
  };

  Activations forward(const Matrix& batch, double dropout, const ops::Expr& seed) const {
    const int64_t count = batch.shape()[0];
    const auto convolved = [&](const Layer& layer, const Matrix& x) {
      const Matrix y({count, layer.bias.value.size(), side_, side_});
      ops::convolution(stream_, x, layer.weights.value, layer.bias.value, y, kSameSize,
                       {.activation = kRelu});
      return y;
    };
    Activations a{batch.reshaped({count, 1, side_, side_})};
    a.first = convolved(first_, a.images);
    a.second = convolved(second_, a.first);
    const Matrix pooled(ops::pool_shape(a.second.shape(), pool_));
    ops::max_pool(stream_, a.second, pooled, pool_);
    ops::assign(stream_, pooled, ops::dropout(pooled, dropout, seed));
    a.kept = pooled.reshaped({count, third_.weights.value.shape()[1]});
    a.hidden = third_.dense(stream_, a.kept, kRelu);
    a.logits = last_.dense(stream_, a.hidden);
    return a;
  }

  Matrix predict(const Matrix& rows) override { return forward(rows, 0, 0).logits; }

  int64_t side_;
  Counter step_ = no_steps();
  ops::PoolOptions pool_;
  Layer first_{{kChannels / 2, 1, 3, 3}}, second_{{kChannels, kChannels / 2, 3, 3}}, third_, last_;
};

class Recurrent : public Model {
 public:
  Recurrent(const ferry::Stream& stream, int64_t side, int64_t width, int64_t classes)
      : Model(stream),
        side_(side),
        width_(width),
        input_({4 * width, side}, 0.3),
        hidden_({4 * width, width}, 1 / std::sqrt(width)),
        input_bias_({4 * width}, 0),
        hidden_bias_({4 * width}, 0),
        last_({classes, width}) {}

  void train(const Matrix& batch, const Labels& labels, const Rate& rate,
             const Matrix& loss) override {
    const ferry::Stream& s = stream_;
    ops::RecurrentTape tape;
    const Matrix state = read(batch, &tape);
    ops::assign(s, step_, step_ + 1);
    ops::assign(s, state, ops::dropout(state, kDropout, step_));
    const Matrix logits = last_.dense(s, state);
    measure_loss(s, logits, labels, loss);
    const Matrix dstate = last_.dense_gradient(s, state, logits);
    ops::assign(s, dstate, ops::dropout(dstate, kDropout, step_));
    ops::recurrent_gradient(s, tape, {}, {dstate.reshaped({1, batch.shape()[0], width_})}, {},
                            weights(&Parameter::gradient), {});
    for (const Parameter* p :
         {&input_, &hidden_, &input_bias_, &hidden_bias_, &last_.weights, &last_.bias})
      ops::adam(s, p->gradient, p->value, p->first, p->second, formula_for(rate), step_);
  }

 private:
  static constexpr double kDropout = 0.25;

  std::vector<ops::RecurrentWeights> weights(Matrix Parameter::* part) const {
    return {{input_.*part, hidden_.*part, input_bias_.*part, hidden_bias_.*part}};
  }

  /// The hidden state after each image's last row.
  Matrix read(const Matrix& batch, ops::RecurrentTape* tape) const {
    const int64_t count = batch.shape()[0];
    const Matrix all({side_, count, width_}), last({1, count, width_});
    ops::recurrent(stream_, batch.reshaped({count, side_, side_}).permute({1, 0, 2}),
                   weights(&Parameter::value), {}, all, {last}, {}, tape);
    return last.reshaped({count, width_});
  }

  Matrix predict(const Matrix& rows) override { return last_.dense(stream_, read(rows, nullptr)); }

  int64_t side_, width_;
  Counter step_ = no_steps();
  Parameter input_, hidden_, input_bias_, hidden_bias_;
  Layer last_;
};

}  // namespace

std::unique_ptr<Model> convolutional_network(const ferry::Stream& stream, int64_t pixels,
                                             int64_t hidden, int64_t classes) {
  return std::make_unique<Convolutional>(stream, side_of(pixels), hidden, classes);
}

std::unique_ptr<Model> recurrent_network(const ferry::Stream& stream, int64_t pixels,
                                         int64_t hidden, int64_t classes) {
  return std::make_unique<Recurrent>(stream, side_of(pixels), hidden, classes);
}

}  // namespace cnn
