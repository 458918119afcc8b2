#include "ops/test_support.h"

namespace ferry::testing {
namespace {

using ops::Activation;

constexpr std::array kActivations{Activation::kNone, Activation::kRelu, Activation::kSigmoid,
                                  Activation::kTanh, Activation::kGelu};

double activated(Activation activation, double x) {
  const double gelu = x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
  return std::array{x, std::max(x, 0.0), 1 / (1 + std::exp(-x)), std::tanh(x),
                    gelu}[static_cast<int>(activation)];
}

Values log_softmax(Values x, std::size_t columns) {
  for (std::size_t at = 0; at < x.size(); at += columns) {
    const std::span row = std::span(x).subspan(at, columns);
    const double largest = std::ranges::max(row);
    double total = 0;
    for (const double value : row) total += std::exp(value - largest);
    for (double& value : row) value = value - largest - std::log(total);
  }
  return x;
}

Values softmax(const Values& x, std::size_t columns) {
  return each([](double v) { return std::exp(v); }, log_softmax(x, columns));
}

Values layer_norm(Values x, const Values& gain, const Values& bias) {
  for (std::size_t at = 0; at < x.size(); at += gain.size()) {
    const std::span row = std::span(x).subspan(at, gain.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / row.size();
    double variance = 0;
    for (const double value : row) variance += (value - mean) * (value - mean) / row.size();
    for (std::size_t i = 0; i < row.size(); ++i)
      row[i] = (row[i] - mean) / std::sqrt(variance + 1e-5) * gain[i] + bias[i];
  }
  return x;
}

class Network : public OnEveryDevice {
 protected:
  /// Against finite differences of the sum of `forward(x) * dy`.
  void check_gradient(const AnyTensor& gradient, const Values& x, const Values& dy,
                      const std::function<Values(const Values&)>& forward) {
    constexpr double kStep = 1e-6;
    const Values actual = values_of(gradient);
    for (std::size_t i = 0; i < x.size(); ++i) {
      double slope = 0;
      for (const double step : {kStep, -kStep}) {
        Values moved = x;
        moved[i] += step;
        slope += std::inner_product(dy.begin(), dy.end(), forward(moved).begin(), 0.0) / (2 * step);
      }
      EXPECT_NEAR(actual.at(i), slope, dtype == DType::kFloat32 ? 2e-5 : 1e-7) << i;
    }
  }
};
FERRY_ON_EVERY_DEVICE(Network);

TEST_P(Network, ActivationsAndTheirGradients) {
  const AnyTensor x = random({7}), dy = random({7}), dx = random({7});
  for (const Activation activation : kActivations) {
    ops::assign(s, dx, ops::activation_gradient(activation, x, dy));
    check_gradient(dx, values_of(x), values_of(dy), [&](const Values& in) {
      return each(std::bind_front(activated, activation), in);
    });
  }
}

TEST_P(Network, Linear) {
  for (const Activation activation : kActivations) {
    for (const auto& [m, k, n] : {std::array{3, 5, 7}, {1, 6, 260}, {0, 2, 2}, {2, 1030, 3}}) {
      const AnyTensor x = random({m, k}), w = random({k, n}), b = random({n}), out = random({m, n});
      const Values in = values_of(x), weights = values_of(w), bias = values_of(b);
      const bool accumulate = activation == Activation::kNone;
      Values expected = values_of(out);
      for (int at = 0; at < m * n; ++at) {
        double sum = bias[at % n];
        for (int p = 0; p < k; ++p) sum += in[at / n * k + p] * weights[p * n + at % n];
        expected[at] = activated(activation, sum) + (accumulate ? expected[at] : 0);
      }
      ops::linear(s, x, w, b, out, {activation, accumulate});
      EXPECT_TRUE(near(out, expected, std::sqrt(k)));
    }
  }
}

TEST_P(Network, RowOperationsAtAnyWidthAndInPlace) {
  for (const auto& [rows, columns] :
       {std::pair(0, 3), {2, 0}, {1, 1}, {3, 13}, {130, 516}, {2, 9001}}) {
    const AnyTensor x = random({rows, columns}), out = random({rows, columns}),
                    gain = random({columns}), bias = random({columns});
    const Values in = values_of(x);
    ops::softmax(s, x, out);
    EXPECT_TRUE(near(out, softmax(in, columns), 0));
    ops::layer_norm(s, x, gain, bias, out);
    EXPECT_TRUE(near(out, layer_norm(in, values_of(gain), values_of(bias))));
    ops::log_softmax(s, x, x);
    EXPECT_TRUE(near(x, log_softmax(in, columns)));
  }
}

TEST_P(Network, SoftmaxTakesMasksAndLargeValuesAndSpreadsNan) {
  const AnyTensor x = make({4, 2}, {-INFINITY, 3, 1000, 1000, 1, NAN, INFINITY, 0}),
                  logs = random({4, 2});
  ops::log_softmax(s, x, logs);
  ops::softmax(s, x, x);
  EXPECT_TRUE(near(x, {0, 1, 0.5, 0.5, NAN, NAN, NAN, NAN}, 0));
  EXPECT_TRUE(near(logs, {-INFINITY, 0, -M_LN2, -M_LN2, NAN, NAN, NAN, NAN}));
}

TEST_P(Network, RowGradients) {
  const AnyTensor x = random({3, 5}), y = random({3, 5}), dy = random({3, 5}), dx = random({3, 5});
  const Values in = values_of(x), weights = values_of(dy);
  ops::softmax(s, x, y);
  ops::softmax_gradient(s, y, dy, dx);
  check_gradient(dx, in, weights, [](const Values& v) { return softmax(v, 5); });
  ops::log_softmax(s, x, y);
  ops::log_softmax_gradient(s, y, dy, dx);
  check_gradient(dx, in, weights, [](const Values& v) { return log_softmax(v, 5); });

  const AnyTensor gain = random({5}), dgain = random({5}), dbias = random({5});
  const Values g = values_of(gain), b(5);
  ops::layer_norm_gradient(s, x, gain, dy, dy, dgain, dbias);
  check_gradient(dy, in, weights, [&](const Values& v) { return layer_norm(v, g, b); });
  check_gradient(dgain, g, weights, [&](const Values& v) { return layer_norm(in, v, b); });
  check_gradient(dbias, b, weights, [&](const Values& v) { return layer_norm(in, g, v); });
}

TEST_P(Network, CrossEntropyAndItsGradient) {
  const AnyTensor logits = random({2, 5}), loss = random({}), gradient = random({2, 5});
  const auto reference = [](const Values& v) {
    return Values{-(log_softmax(v, 5)[4] + log_softmax(v, 5)[5]) / 2};
  };
  ops::cross_entropy(s, logits, tensor_of(Ints{4, 0}), loss);
  EXPECT_TRUE(near(loss, reference(values_of(logits))));
  ops::cross_entropy_gradient(s, logits, tensor_of(Ints{4, 0}), gradient);
  check_gradient(gradient, values_of(logits), {1}, reference);
  ops::cross_entropy(s, logits, tensor_of(Ints{5, 0}), loss);
  EXPECT_TRUE(near(loss, {NAN}));
  EXPECT_FERRY_ERROR(ops::cross_entropy(s, logits, tensor_of(Ints{1}), loss), kInvalidShape,
                     "with [1]");
}

TEST_P(Network, CrossEntropyOfManyRowsOrClassesInPlace) {
  for (const auto& [rows, classes] : {std::pair(70, 10), {512, 32}, {513, 3}, {3, 33}}) {
    const AnyTensor logits = random({rows, classes}), loss = random({});
    Values expected = softmax(values_of(logits), classes);
    Ints labels(rows);
    double mean = 0;
    for (int row = 0; row < rows; ++row) {
      labels[row] = row % classes;
      double& chance = expected[row * classes + labels[row]];
      mean -= std::log(chance) / rows;
      chance -= 1;
    }
    ops::cross_entropy(s, logits, tensor_of(labels), loss);
    EXPECT_TRUE(near(loss, {mean}));
    labels[0] = -1;
    std::fill_n(expected.begin(), classes, NAN);
    for (double& value : expected) value /= rows;
    ops::cross_entropy_gradient(s, logits, tensor_of(labels), logits);
    EXPECT_TRUE(near(logits, expected, 1.0 / rows));
  }
}

TEST_P(Network, Embedding) {
  const AnyTensor out = random({3, 2});
  ops::embedding(s, make({2, 2}, {1, 2, 3, 4}), tensor_of(Ints{1, 2, 0}), out);
  EXPECT_FERRY_ERROR(ops::embedding(s, out, tensor_of(Ints{1}), out), kInvalidShape,
                     "embedding needs");
  EXPECT_TRUE(near(out, {3, 4, NAN, NAN, 1, 2}));
}

TEST_P(Network, AttentionIsTheSameInOneStepOrSeveral) {
  constexpr int kTokens = 21, kHeads = 2, kDepth = 35, kWidth = kHeads * kDepth;
  const AnyTensor qkv = random({kTokens, 3 * kWidth}), out = random({kTokens, kWidth});
  const Values in = values_of(qkv);
  Values expected(kTokens * kWidth);
  for (int token = 0; token < kTokens; ++token) {
    for (int head = 0; head < kWidth; head += kDepth) {
      const auto part = [&](int row, int which) { return &in[(3 * row + which) * kWidth + head]; };
      Values scores(token + 1);
      for (int j = 0; j <= token; ++j)
        scores[j] = std::inner_product(part(token, 0), part(token, 0) + kDepth, part(j, 1), 0.0) /
                    std::sqrt(kDepth);
      scores = softmax(scores, token + 1);
      for (int i = 0; i < (token + 1) * kDepth; ++i)
        expected[token * kWidth + head + i % kDepth] +=
            scores[i / kDepth] * part(i / kDepth, 2)[i % kDepth];
    }
  }
  const AnyTensor cache(dtype, {kTokens, 2 * kWidth});
  for (const auto& [begin, end] : {std::pair(0, 3), {3, 3}, {3, 20}, {20, 21}}) {
    ops::causal_attention(s, qkv.slice(begin, end), kHeads, cache, begin, out.slice(begin, end));
  }
  EXPECT_FERRY_ERROR(ops::causal_attention(s, qkv, kHeads, cache, 1, out), kInvalidShape,
                     "room in the cache");
  EXPECT_TRUE(near(out, expected));
}

}  // namespace
}  // namespace ferry::testing
