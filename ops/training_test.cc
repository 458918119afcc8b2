// What pytorch_test.cc leaves out for the layers beside convolution: odd strides, budgets, work in
// place, empty batches and errors.
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using std::int64_t;
using Views = std::vector<AnyView>;

class Training : public Drawn {
 protected:
  void TearDown() override { device.set_memory_budget(UINT64_MAX); }

  /// The reference is the host's result for dense float64 tensors, which PyTorch's vouches for. The
  /// first output may be the first input.
  void check(const std::vector<Extents>& inputs, const std::vector<Extents>& outputs,
             const std::function<void(const Stream&, const Views&, const Views&)>& work,
             double scale = 4) {
    const DType usual = any_float();
    const bool is_mixed = usual != DType::kFloat64 && between(0, 3) == 0;
    Views in, out, plain_in, plain_out;
    for (const Extents& shape : inputs) {
      const Array x = array(is_mixed ? any_narrow() : usual, shape);
      in.push_back(x.view);
      plain_in.emplace_back(dense_of(DType::kFloat64, Shape(shape), x.values));
    }
    for (const Extents& shape : outputs) {
      out.push_back(output(is_mixed ? any_narrow() : usual, shape));
      plain_out.emplace_back(AnyTensor(DType::kFloat64, Shape(shape)));
    }
    if (inputs[0] == outputs[0] && between(0, 2) == 0) out[0] = in[0];
    if (!device.is_host())
      device.set_memory_budget(between(0, 2) == 0 ? between(24, 64) << 10 : UINT64_MAX);
    work(s, in, out);
    work(host(), plain_in, plain_out);
    for (std::size_t i = 0; i < out.size(); ++i)
      EXPECT_TRUE(matches(out[i], contents_of(plain_out[i]), scale)) << "output " << i;
  }

  Extents images() {
    const int64_t most = is_gpu() ? 40 : 14;
    return {between(1, 6), between(1, most), between(4, most), between(4, most)};
  }
  AnyView filled(const Shape& shape, double value) {
    return dense_of(DType::kFloat32, shape, Values(shape.size(), value));
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Training);

TEST_P(Training, Pools) {
  draw([&] {
    const Extents x = images();
    ops::PoolOptions o{{between(2, 4), between(2, 4)},
                       {between(0, 3), between(0, 3)},
                       between(0, 1),
                       between(0, 1) == 0,
                       between(0, 1) == 0};
    if (between(0, 3) == 0) o = {};
    const Shape pooled = ops::pool_shape(Shape(x), o);
    const Extents y(pooled.extents().begin(), pooled.extents().end());
    const bool is_maximum = between(0, 1) == 0;
    check({x, y}, {x, y}, [&](const Stream& on, const Views& in, const Views& out) {
      (is_maximum ? ops::max_pool : ops::average_pool)(on, in[0], out[1], o);
      is_maximum ? ops::max_pool_gradient(on, in[0], in[1], out[0], o)
                 : ops::average_pool_gradient(on, in[1], out[0], o);
    });
  });
}

TEST_P(Training, WindowsOverLargeImages) {
  if (!is_gpu()) GTEST_SKIP() << "only a GPU needs this many for its threads to take several rows";
  int left = 6;
  draw([&] {
    if (left-- <= 0) return;
    const int64_t side = one_of({3, 7});
    const Extents x{8, 160, between(45, 48), 47}, filters{160, 1, side, side};
    const int64_t stride = between(1, 2), height = (x[2] - 1) / stride + 1;
    const Extents y{8, 160, height, 46 / stride + 1};
    const ops::PoolOptions pool{3, stride, 1};
    const ops::ConvolutionOptions depthwise{stride, side / 2, 1, 160};
    check(
        {x, y, filters}, {x, x, x, y, y, y},
        [&](const Stream& on, const Views& in, const Views& out) {
          on.device().set_memory_budget(UINT64_MAX);
          ops::max_pool(on, in[0], out[3], pool);
          ops::average_pool(on, in[0], out[4], pool);
          ops::convolution(on, in[0], in[2], {}, out[5], depthwise);
          ops::convolution_gradient(on, in[0], in[2], in[1], out[2], {}, {}, depthwise);
          ops::average_pool_gradient(on, in[1], out[1], pool);
          ops::max_pool_gradient(on, in[0], in[1], out[0], pool);
        },
        20);
  });
}

TEST_P(Training, RoundingUpLetsTheOnlyWindowHangOver) {
  const AnyView x = dense_of(DType::kFloat32, {1, 1, 2, 2}, {1, 2, 3, 6}),
                y = filled({1, 1, 1, 1}, 0);
  ops::average_pool(s, x, y, {.window = 3, .stride = 2, .round_up = true});
  EXPECT_EQ(contents_of(y), Values{3});
  ops::max_pool_gradient(s, x, y, x, {.window = 3, .stride = 2, .round_up = true});
  EXPECT_EQ(contents_of(x), (Values{0, 0, 0, 3}));
  EXPECT_FERRY_ERROR(ops::pool_shape(x.shape(), {.window = 4, .stride = 2, .round_up = true}),
                     kInvalidShape, "larger");
}

TEST_P(Training, AMaximumIsNanOrMinusInfinityIfItMust) {
  const AnyView x = dense_of(DType::kFloat32, {1, 1, 1, 6}, {1, NAN, -INFINITY, -INFINITY, NAN, 2}),
                y = filled({1, 1, 1, 3}, 0);
  ops::max_pool(s, x, y, {.window = {1, 2}});
  EXPECT_TRUE(matches(y, {NAN, -INFINITY, NAN}));
  ops::max_pool_gradient(s, x, filled(y.shape(), 1), x, {.window = {1, 2}});
  EXPECT_EQ(contents_of(x), (Values{0, 1, 1, 0, 1, 0}));
}

TEST_P(Training, LocalResponse) {
  draw([&] {
    const Extents x = images();
    const ops::LocalResponseOptions o{between(1, 7), 0.5};
    check({x, x}, {x, x}, [&](const Stream& on, const Views& in, const Views& out) {
      ops::local_response_norm(on, in[0], out[1], o);
      ops::local_response_norm_gradient(on, in[0], in[1], out[0], o);
    });
  });
}

TEST_P(Training, BatchNorm) {
  draw([&] {
    const Extents x = images(), each{x[1]};
    const ops::BatchNormOptions o{.training = between(0, 2) != 0, .epsilon = 3};
    check(
        {x, x, each, each, each, each}, {x, x, each, each},
        [&](const Stream& on, const Views& in, const Views& out) {
          const AnyView mean = o.training ? AnyView() : in[4],
                        variance = o.training ? AnyView() : in[5];
          ops::batch_norm(on, in[0], in[2], in[3], mean, variance, out[1], o);
          ops::batch_norm_gradient(on, in[0], in[2], mean, variance, in[1], out[0], out[2], out[3],
                                   o);
        },
        40);
  });
}

TEST_P(Training, BatchNormKeepsASmallSpreadBesideALargeMean) {
  Values values(4096), expected(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = 1e6 + (expected[i] = i < 2048 ? -1 : 1);
  const AnyView x = dense_of(DType::kFloat32, {64, 1, 64}, values), mean = filled({1}, 0),
                variance = filled({1}, 0);
  for (int round = 0; round < 2; ++round) {  // The second repeats the first's launches.
    const AnyView y = filled(x.shape(), 0);
    ops::batch_norm(s, x, filled({1}, 1), filled({1}, 0), mean, variance, y, {true, 0.5, 0});
    EXPECT_TRUE(matches(y, expected));
  }
  EXPECT_TRUE(matches(mean, {0.75e6}));
  EXPECT_TRUE(matches(variance, {0.75 * 4096 / 4095}));
}

TEST_P(Training, DropoutHasOneMaskForEveryDeviceAndType) {
  const AnyView reference = filled({100, 300}, 1);
  ops::assign(host(), reference, ops::dropout(reference, 0.3, 5));
  const Values expected = contents_of(reference);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(expected, 0)), 9000, 300);
  EXPECT_NEAR(std::ranges::max(expected), 1 / 0.7, 1e-6);
  for (const DType dtype : {DType::kFloat64, DType::kFloat32, DType::kBFloat16}) {
    const AnyView y = AnyTensor(dtype, {300, 100}).permute({1, 0});
    ops::assign(host(), y, 1);
    ops::assign(s, y, ops::dropout(y, 0.3, 5));
    EXPECT_TRUE(matches(y, expected, 1, DType::kFloat32)) << dtype;
  }
  ops::assign(s, reference, ops::dropout(NAN, 1, 5));
  EXPECT_EQ(contents_of(reference), Values(reference.size(), 0));
}

TEST_P(Training, ATapeOutlivesItsInputsAndServesAgainAnywhere) {
  const auto random = [&](const Extents& shape) {
    return array(DType::kFloat32, shape, -0.5, 0.5).view;
  };
  const AnyView x = random({3, 2, 4}), dy = random({3, 2, 4}), state = random({1, 2, 4}),
                dx = filled(x.shape(), 0);
  const std::vector<ops::RecurrentWeights> weights{{random({12, 4}), random({12, 4})}};
  ops::RecurrentTape tape, reference;
  ops::recurrent(host(), x, weights, {state}, dx, {}, {ops::Cell::kGru}, &reference);
  const Values y = contents_of(dx);
  ops::recurrent_gradient(host(), reference, dy, {}, dx, {}, {});
  const Values expected = contents_of(dx);

  ops::recurrent(s, x, weights, {state}, x, {state}, {ops::Cell::kGru}, &tape);
  EXPECT_TRUE(matches(x, y));
  EXPECT_TRUE(matches(state, Values(y.end() - 8, y.end())));
  ops::assign(s, weights[0].hidden, NAN);
  for (const Stream& on : {s, s, Stream(host())}) {
    ops::assign(s, dx, NAN);
    ops::recurrent_gradient(on, tape, dy, {}, dx, {}, {});
    EXPECT_TRUE(matches(dx, expected));
  }
}

// The recorded cases are all narrow, and cuDNN has other algorithms for these.
TEST_P(Training, WideRecurrentLayers) {
  if (!is_gpu()) GTEST_SKIP() << "only a GPU treats them differently";
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (const auto& [cell, rows] : {std::pair(ops::Cell::kLstm, 1024), {ops::Cell::kGru, 768}}) {
      const auto random = [&](const Extents& shape, double most) {
        return array(dtype, shape, -most, most).view;
      };
      const AnyView x = random({5, 8, 24}, 1), dy = random({5, 8, 256}, 1);
      std::vector<ops::RecurrentWeights> weights;
      for (const int inputs : {24, 256})
        weights.push_back({random({rows, inputs}, 0.1), random({rows, 256}, 0.1), random({rows}, 1),
                           random({rows}, 1)});
      const auto results = [&, kind = cell](const Stream& on) {
        const auto like = [&](const AnyView& other) {
          return AnyView(AnyTensor(dtype, other.shape()));
        };
        const AnyView y = like(dy), dx = like(x);
        std::vector<ops::RecurrentWeights> d;
        d.reserve(weights.size());
        for (const auto& w : weights)
          d.push_back({like(w.input), like(w.hidden), like(w.input_bias), like(w.hidden_bias)});
        ops::RecurrentTape tape;
        ops::recurrent(on, x, weights, {}, y, {}, {kind}, &tape);
        ops::recurrent_gradient(on, tape, dy, {}, dx, d, {});
        return Views{y, dx, d[0].input, d[1].hidden, d[0].hidden_bias};
      };
      const Views own = results(s), reference = results(host());
      for (std::size_t i = 0; i < own.size(); ++i)
        EXPECT_TRUE(matches(own[i], contents_of(reference[i]), dtype.size == 4 ? 10 : 3e4)) << i;
    }
  }
}

TEST_P(Training, EmptyBatches) {
  const AnyView none = filled({0, 2, 4, 4}, 0), pooled = filled({0, 2, 2, 2}, 0),
                each = filled({2}, 3), dgain = filled({2}, 9), dbias = filled({2}, 9);
  for (const auto pool : {ops::max_pool, ops::average_pool}) {
    pool(s, none, pooled, {2});
    pool(s, none, filled({0, 2, 1, 1}, 0), {});
  }
  ops::max_pool_gradient(s, none, pooled, none, {2});
  ops::max_pool_gradient(s, none, filled({0, 2, 1, 1}, 0), none);
  ops::average_pool_gradient(s, pooled, none, {2});
  ops::local_response_norm_gradient(s, none, none, none);
  ops::batch_norm(s, none, each, each, dgain, dbias, none, {true});
  EXPECT_EQ(contents_of(dgain), Values(2, 9));
  ops::batch_norm_gradient(s, none, each, {}, {}, none, none, dgain, dbias, {true});
  EXPECT_EQ(contents_of(dgain), Values(2, 0));
  const AnyView table = filled({2, 2}, 9);
  ops::embedding_gradient(s, AnyTensor(DType::kInt32, {0}), filled({0, 2}, 0), table);
  EXPECT_EQ(contents_of(table), Values(4, 0));

  for (const auto& [steps, batch] : {std::pair(0, 2), {3, 0}}) {
    const AnyView x = filled({steps, batch, 1}, 0), first = filled({1, batch, 1}, 5),
                  last = filled(first.shape(), 0);
    const std::vector<ops::RecurrentWeights> weights{
        {filled({4, 1}, 1), filled({4, 1}, 1), filled({4}, 1), filled({4}, 1)}};
    ops::RecurrentTape tape;
    ops::recurrent(s, x, weights, {{}, first}, x, {{}, last}, {}, &tape);
    EXPECT_EQ(contents_of(last), Values(batch, 5));
    ops::recurrent_gradient(s, tape, x, {}, x, weights, {});
    EXPECT_EQ(contents_of(weights[0].hidden), Values(4, 0));
    EXPECT_EQ(contents_of(weights[0].input_bias), Values(4, 0));
  }
}

TEST_P(Training, BadArgumentsAreNamedAndChangeNothing) {
  const AnyView x = filled({1, 2, 4, 4}, 1), y = filled(x.shape(), 7), each = filled({2}, 7),
                other = filled({2}, 7);
  EXPECT_FERRY_ERROR(ops::max_pool(s, x, y, {5}), kInvalidShape,
                     "max_pool: the window is larger than the padded image: the window is 5 x 5");
  EXPECT_FERRY_ERROR(ops::max_pool(s, x, y, {-1}), kInvalidShape, "the window is empty");
  EXPECT_FERRY_ERROR(ops::average_pool(s, x, y, {2}), kInvalidShape, "a y or dy of [1, 2, 2, 2]");
  EXPECT_FERRY_ERROR(ops::average_pool(s, x, y, {2, 2, 2}), kInvalidShape, "less than the window");
  EXPECT_FERRY_ERROR(ops::pool_shape({2, 4, 4}), kInvalidShape, "[2, 4, 4]");
  EXPECT_FERRY_ERROR(ops::batch_norm(s, x, each, each, {}, {}, y), kInvalidShape,
                     "a mean and variance");
  EXPECT_FERRY_ERROR(ops::batch_norm(s, x, each, each, other, other, y, {true}), kInvalidArgument,
                     "overlap");
  EXPECT_FERRY_ERROR(
      ops::batch_norm(s, x, each, each, other, AnyTensor(DType::kFloat32, {2}), y, {true}),
      kUninitialized, "");
  EXPECT_FERRY_ERROR(ops::batch_norm(s, x, each, each, each, each, y, {.epsilon = -1}),
                     kInvalidArgument, "got -1");
  EXPECT_FERRY_ERROR(ops::local_response_norm(s, x, y, {0}), kInvalidArgument, "a size");
  EXPECT_FERRY_ERROR(ops::dropout(x, 1.5, 1), kInvalidArgument,
                     "dropout needs a probability from 0 to 1, and got 1.5");
  EXPECT_FERRY_ERROR(ops::sgd(s, x, y, {}, 0.1), kInvalidArgument,
                     "an argument that is {}, and got float32, float32, no tensor");
  EXPECT_FERRY_ERROR(ops::sgd(s, x, y, each, 0.1), kInvalidShape, "sgd");
  EXPECT_FERRY_ERROR(ops::adam(s, x, y, filled(x.shape(), 0), filled(x.shape(), 0), 0.1, 0),
                     kInvalidArgument, "a step of at least 1");
  EXPECT_FERRY_ERROR(ops::embedding_gradient(s, AnyTensor(DType::kInt32, {3}), x, y), kInvalidShape,
                     "embedding_gradient");

  const AnyView in = x.reshaped({2, 4, 4}), out = y.reshaped({2, 4, 4}), square = filled({4, 4}, 1);
  const ops::RecurrentOptions plain{ops::Cell::kTanh};
  ops::RecurrentTape tape;
  EXPECT_FERRY_ERROR(ops::recurrent(s, in, {}, {}, out, {}), kInvalidShape, "and got 0");
  EXPECT_FERRY_ERROR(ops::recurrent(s, in, {{square, square}}, {}, out, {}), kInvalidShape,
                     "[4 * width, width] for this cell, and got [4, 4]");
  EXPECT_FERRY_ERROR(ops::recurrent(s, in, {{square, square}, {each, square}}, {}, out, {}, plain),
                     kInvalidShape, "input weights in entry 1 of [4, 4], and got [2]");
  EXPECT_FERRY_ERROR(ops::recurrent(s, in, {{square, square, filled({4}, 1)}}, {}, out, {}, plain),
                     kInvalidShape, "both biases");
  EXPECT_FERRY_ERROR(ops::recurrent(s, in, {{square, square}}, {in}, out, {}, plain), kInvalidShape,
                     "a first state of [1, 4, 4]");
  EXPECT_FERRY_ERROR(ops::recurrent(s, in, {{square, square}}, {{}, in}, out, {}, plain),
                     kInvalidArgument, "only an LSTM");
  EXPECT_FERRY_ERROR(ops::recurrent_gradient(s, tape, in, {}, out, {}, {}), kInvalidArgument,
                     "the tape is empty");
  EXPECT_EQ(contents_of(y), Values(y.size(), 7));
  EXPECT_EQ(contents_of(other), Values(2, 7));
}

}  // namespace
}  // namespace ferry::testing
