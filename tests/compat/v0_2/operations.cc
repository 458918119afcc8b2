// A user's program with the operations, layers and file functions that release 0.2 adds. Its
// arguments are devices.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "checks.h"
#include "ferry/ferry.h"
#include "ferry/interop/files.h"
#include "ferry/ops/ops.h"

namespace {

namespace ops = ferry::ops;
using ferry::DType;
using ferry::ErrorCode;
using ferry::Shape;
using ferry::Stream;
using Tensor = ferry::SharedTensor<float>;
using View = ferry::TensorView<float>;
using Floats = std::vector<float>;

Tensor filled(const Shape& shape, float value) {
  return tensor(shape, Floats(shape.size(), value));
}

void expect_near(const ferry::AnyView& view, const std::vector<double>& wanted,
                 int line = __builtin_LINE()) {
  const auto is_near = [](double a, double b) { return std::abs(a - b) < 1e-4; };
  expect(std::ranges::equal(values(view), wanted, is_near), line);
}

void use_formulas(const Stream& s) {
  const Tensor x = tensor({3}, {-1.5, 0.5, 2}), y({3});
  const auto computed = [&](const ops::Expr& formula) {
    ops::assign(s, y, formula);
    return View(y);
  };
  expect_near(computed(ops::floor(x) + ops::pow(x, 2)), {0.25, 0.25, 6});
  expect_near(computed(ops::sin(x) - ops::cos(x * 0)),
              {std::sin(-1.5) - 1, std::sin(0.5) - 1, std::sin(2) - 1});
  expect_near(computed(ops::erf(-x)), {std::erf(1.5), std::erf(-0.5), std::erf(-2)});
  expect_near(computed(ops::less_equal(x, 0.5) + 2 * ops::greater(x, 0.5) +
                       4 * ops::greater_equal(x, 0.5) + 8 * ops::not_equal(x, 0.5)),
              {9, 5, 14});
  expect_near(computed(ops::cast(x * 100, DType::kInt8) / 2), {-64, 25, 63.5});

  constexpr std::int64_t kOdd = (std::int64_t{1} << 60) + 1;
  const ferry::SharedTensor<std::int64_t> wide({2});
  ops::assign(s, wide, tensor<std::uint8_t>({2}, {0, 200}) + kOdd);
  expect(values<std::int64_t>(wide) == std::vector{kOdd, kOdd + 200});

  const Tensor a = tensor({2, 3}, {4, 2, 6, 1, 8, 3}), row({1, 3}), column({2}), one({});
  ops::mean(s, a, row);
  ops::min(s, a, column);
  ops::sum(s, a.block({{0, 2}, {1, 3}}) - column.reshaped({2, 1}), one);
  expect_near(row, {2.5, 5, 4.5});
  expect_near(column, {2, 1});
  expect_near(one, {13});
  const ferry::SharedTensor<int> place({});
  ops::argmin(s, a.permute({1, 0}), place);
  expect(values<int>(place) == std::vector{1});
  expect_error(ErrorCode::kInvalidShape, [&] { ops::assign(s, column, a); });
}

void use_random_numbers(const Stream& s) {
  const Tensor here({4096}), on_host({4096}), mean({});
  const auto mean_of = [&](const ops::Expr& formula) {
    ops::mean(s, formula, mean);
    return values(mean)[0];
  };
  ops::assign(s, here, ops::uniform(tensor<std::int64_t>({}, {7})));
  ops::assign(ferry::host(), on_host, ops::uniform(7));
  expect(values(here) == values(on_host) && std::abs(mean_of(here) - 0.5) < 0.05);
  ops::assign(s, here, ops::normal(8));
  expect(std::abs(mean_of(here * here) - 1) < 0.2);
  ops::assign(s, here, ops::dropout(filled({4096}, 3), 0.25, 9));
  const Floats kept = values(here);
  expect(std::ranges::all_of(kept, [](float x) { return x == 0 || std::abs(x - 4) < 1e-4; }));
  expect(std::abs(mean_of(here) - 3) < 0.2);
}

void use_indexing(const Stream& s) {
  const Tensor a = tensor({2, 3}, {1, 2, 3, 4, 5, 6}), pairs({2, 2}), out({2, 3}), wide({2, 5});
  const auto indices = tensor<int>({2}, {2, 0});
  ops::assign(s, pairs, ops::gather(a, -1, indices));
  expect_near(pairs, {3, 1, 6, 4});
  ops::cumulative_sum(s, a, 1, out);
  expect_near(out, {1, 3, 6, 4, 9, 15});
  ops::scatter_add(s, pairs, 1, indices, out);
  expect_near(out, {2, 3, 9, 8, 9, 21});
  ops::concatenate(s, {a, pairs}, 1, wide);
  expect_near(wide, {1, 2, 3, 3, 1, 4, 5, 6, 6, 4});
  ops::pad(s, a.slice(0, 1), {1, 1}, wide, 9);
  expect_near(wide, {9, 9, 9, 9, 9, 9, 1, 2, 3, 9});
}

void use_blas(const Stream& s) {
  const Tensor a = tensor({2, 3}, {1, 2, 3, 4, 5, 6}), c({2, 2}), y({2}), one({});
  const View left = a.block({{0, 2}, {0, 2}}), right = a.block({{0, 2}, {1, 3}});
  ops::gemm(s, left, right.permute({1, 0}), c);
  expect_near(c, {8, 17, 23, 50});
  ops::gemv(s, right, tensor({2}, {1, -2}), y, {.alpha = 2});
  expect_near(y, {-8, -14});
  ops::gbmv(s, a, 1, tensor({2}, {1, 10}), y);  // The matrix is {{2, 3}, {4, 5}}.
  expect_near(y, {32, 54});
  ops::dot(s, left, right, one);
  expect_near(one, {58});
  ops::copy(s, left, c);
  ops::axpy(s, 10, right, c.permute({1, 0}));
  expect_near(c, {21, 52, 34, 65});

  const ferry::AnyTensor half(DType::kFloat16, {2, 2}), brain(DType::kBFloat16, {2, 2});
  ops::assign(s, half, left);
  ops::assign(s, brain, right);
  ops::gemm(s, half, brain, c);
  expect_near(c, {12, 15, 33, 42});
}

void use_layers(const Stream& s) {
  const Tensor x = tensor({1, 2}, {3, 4}), y({1, 2}), table({3, 1}), turned({1, 4});
  ops::linear(s, x, tensor({2, 2}, {1, 2, 0, -1}), {}, y, {.transposed = true});
  expect_near(y, {11, -4});
  ops::rms_norm(s, x, tensor({2}, {4, 1}), y, 3.5);
  expect_near(y, {3, 1});
  ops::embedding_gradient(s, tensor<std::int64_t>({3}, {2, 0, 2}), tensor({3, 1}, {1, 2, 4}),
                          table);
  expect_near(table, {2, 0, 5});

  const auto position = tensor<int>({1}, {1});
  ops::rotary(s, tensor({1, 4}, {1, 1, 0, 0}), position, turned, {.base = 4});
  expect_near(turned, {std::cos(1), std::cos(0.5), std::sin(1), std::sin(0.5)});
  ops::rotary(s, tensor({1, 4}, {1, 0, 1, 0}), position, turned,
              ops::RotaryOptions{.base = 4, .interleaved = true});
  expect_near(turned, {std::cos(1), std::sin(1), std::cos(0.5), std::sin(0.5)});
}

void use_attention(const Stream& s) {
  // With this scale, scores of 0 and 1 get the weights 1/4 and 3/4.
  const double scale = std::log(3);
  const Tensor out({1, 2, 1});
  ops::attention(s, filled({1, 2, 1}, 1), tensor({1, 2, 1}, {0, 1}), tensor({1, 2, 1}, {4, 8}), out,
                 ops::AttentionOptions{.causal = true, .scale = scale});
  expect_near(out, {4, 7});

  const Tensor keys = filled({3, 1, 2}, 0), cached = filled({3, 1, 2}, 0), next({1, 1, 2});
  const Tensor q = tensor({1, 1, 2}, {1, 0});
  const ops::CachedAttentionOptions options{
      .frequencies = tensor({1}, {std::numbers::pi_v<float> / 2}), .scale = scale};
  ops::cached_attention(s, q, q, tensor({1, 1, 2}, {4, 0}), keys, cached, 0, next, options);
  ops::cached_attention(s, q, q, tensor({1, 1, 2}, {0, 4}), keys, cached,
                        tensor<std::int64_t>({}, {1}), next, options);
  expect_near(next, {1, 3});
  expect_near(keys, {1, 0, 0, 1, 0, 0});
}

Tensor image() { return tensor({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}); }

void use_convolutions(const Stream& s) {
  const Tensor x = image(), weights = tensor({1, 1, 2, 2}, {1, 0, 0, 1});
  const Tensor y(ops::convolution_shape(x.shape(), weights.shape()));
  ops::convolution(
      s, x, weights, filled({1}, 1), y, {},
      ops::Epilogue{.residual = filled(y.shape(), -10), .activation = ops::Activation::kRelu});
  expect_near(y, {0, 0, 3, 5});
  const ops::ConvolutionOptions sparse{.stride = 2, .padding = {1, 1}, .dilation = 2};
  expect(ops::convolution_shape(x.shape(), weights.shape(), sparse) == Shape{1, 1, 2, 2});
  ops::convolution(s, x, weights, {}, y, sparse);
  expect_near(y, {5, 0, 0, 5});
  const Tensor pixels = tensor({1, 1, 2, 2}, {1, 2, 3, 4}), scaled(pixels.shape());
  ops::convolution(s, pixels.permute({0, 3, 1, 2}), tensor({2, 1, 1, 1}, {10, 100}), {},
                   scaled.permute({0, 3, 1, 2}), {.groups = 2, .allow_tf32 = true});
  expect_near(scaled, {10, 200, 30, 400});

  const Tensor dx(x.shape()), dweights(weights.shape()), dbias({1});
  ops::convolution_gradient(s, x, weights, filled(y.shape(), 1), dx, dweights, dbias);
  expect_near(dx, {1, 1, 0, 1, 2, 1, 0, 1, 1});
  expect_near(dweights, {12, 16, 24, 28});
  expect_near(dbias, {4});
}

void use_pooling(const Stream& s) {
  const Tensor x = image(), y({1, 1, 2, 2}), dy = filled(y.shape(), 4), dx(x.shape());
  const ops::Size2 window(2, 2);
  expect(window.height == 2 && window.width == 2);
  expect(ops::pool_shape(x.shape()) == Shape{1, 1, 1, 1});
  ops::max_pool(s, x, y, {.window = window, .round_up = true});
  expect_near(y, {5, 6, 8, 9});
  ops::average_pool(s, x, y, {.window = 2, .padding = 1, .count_padding = false});
  expect_near(y, {1, 2.5, 5.5, 7});

  const ops::PoolOptions sliding{.window = 2, .stride = 1};
  ops::max_pool_gradient(s, x, dy, dx, sliding);
  expect_near(dx, {0, 0, 0, 0, 4, 4, 0, 4, 4});
  ops::average_pool_gradient(s, dy, dx, sliding);
  expect_near(dx, {1, 2, 1, 2, 4, 2, 1, 2, 1});
}

void use_normalisations(const Stream& s) {
  const Tensor x = tensor({2, 1}, {1, 3}), gain = filled({1}, 2), bias = filled({1}, 1);
  const Tensor mean = filled({1}, 0), variance = filled({1}, 0), y({2, 1}), dgain({1}), dbias({1});
  ops::batch_norm(s, x, gain, bias, mean, variance, y,
                  ops::BatchNormOptions{.training = true, .momentum = 0.5, .epsilon = 3});
  expect_near(y, {0, 2});
  expect_near(mean, {1});
  expect_near(variance, {1});
  ops::batch_norm_gradient(s, x, gain, mean, variance, tensor({2, 1}, {1, 2}), y, dgain, dbias,
                           {.epsilon = 3});
  expect_near(y, {1, 2});
  expect_near(dgain, {2});
  expect_near(dbias, {3});

  const ops::LocalResponseOptions options{.size = 1, .alpha = 1, .beta = 1, .k = 1};
  const Tensor channels = tensor({1, 2, 1, 1}, {1, 2}), out(channels.shape());
  ops::local_response_norm(s, channels, out, options);  // x / (1 + x * x)
  expect_near(out, {0.5, 0.4});
  ops::local_response_norm_gradient(s, channels, filled(out.shape(), 1), out, options);
  expect_near(out, {0, -0.12});
}

void use_recurrent_layers(const Stream& s) {
  const Tensor x = tensor({2, 1, 1}, {1, 2}), y({2, 1, 1}), one = filled({1, 1, 1}, 1);
  const Tensor last({1, 1, 1}), dx(x.shape()), dweights({4});
  const ops::RecurrentWeights weights{.input = filled({1, 1}, 2),
                                      .hidden = filled({1, 1}, 3),
                                      .input_bias = filled({1}, 1),
                                      .hidden_bias = filled({1}, 0)};
  ops::RecurrentTape tape;
  ops::recurrent(s, x, {weights}, {.hidden = one}, y, {.hidden = last}, {.cell = ops::Cell::kRelu},
                 &tape);
  expect_near(y, {6, 23});
  expect_near(last, {23});
  ops::RecurrentTape moved = std::move(tape);
  ops::recurrent_gradient(
      s, moved, tensor({2, 1, 1}, {0, 1}), {.hidden = one}, dx,
      {{dweights.slice(0, 1).reshaped({1, 1}), dweights.slice(1, 2).reshaped({1, 1}),
        dweights.slice(2, 3), dweights.slice(3, 4)}},
      {.hidden = last});
  expect_near(dx, {12, 4});
  expect_near(dweights, {10, 18, 8, 8});
  expect_near(last, {18});

  const Tensor zero = filled({1, 1}, 0), both({2, 1, 2});
  ops::recurrent(
      s, x, {{filled({1, 1}, 1), zero}, {filled({1, 1}, -1), zero}}, {}, both, {},
      ops::RecurrentOptions{.cell = ops::Cell::kTanh, .bidirectional = true, .allow_tf32 = false});
  expect_near(both, {std::tanh(1), std::tanh(-1), std::tanh(2), std::tanh(-2)});

  // With weights of 0 every gate is half open, so each step halves the state.
  ops::recurrent(s, x, {{filled({3, 1}, 0), filled({3, 1}, 0)}}, {.hidden = one}, y, {},
                 {.cell = ops::Cell::kGru});
  expect_near(y, {0.5, 0.25});
  ops::recurrent(s, x, {{filled({4, 1}, 0), filled({4, 1}, 0)}}, ops::RecurrentState{.cell = one},
                 y, {.cell = last}, {.cell = ops::Cell::kLstm});
  expect_near(y, {std::tanh(0.5) / 2, std::tanh(0.25) / 2});
  expect_near(last, {0.25});
}

void use_optimisers(const Stream& s) {
  const Tensor parameter = filled({1}, 2), velocity = filled({1}, 0);
  ops::sgd(s, filled({1}, 1), parameter, velocity, 0.25,
           ops::SgdOptions{.momentum = 0.5, .weight_decay = 0.5, .nesterov = true});
  expect_near(velocity, {2});
  expect_near(parameter, {1.25});

  const Tensor mean = filled({1}, 0), mean_square = filled({1}, 0);
  const ops::AdamOptions options{
      .beta1 = 0.5, .beta2 = 0.75, .epsilon = 2, .weight_decay = 2, .decoupled = true};
  ops::adam(s, filled({1}, 2), parameter, mean, mean_square, filled({}, 0.1F), 1, options);
  expect_near(mean, {1});
  expect_near(mean_square, {1});
  expect_near(parameter, {0.95});
}

void use_files(const Stream& s, const std::filesystem::path& folder) {
  const Tensor a({2, 3});
  ops::assign(s, a, tensor({2, 3}, {1, 2, 3, 4, 5, 6}));
  const View tile = a.block({{0, 2}, {1, 3}}).permute({1, 0});
  const Floats packed{2, 5, 3, 6};
  const ferry::LoadOptions copy{.copy = true};

  ferry::save_view_as_npy(folder / "a.npy", tile);
  const ferry::AnyTensor loaded = ferry::load_npy_with(folder / "a.npy", copy);
  std::ofstream(folder / "a.npy") << "overwritten";
  expect(values(loaded) == packed);

  ferry::save_npz(folder / "a.npz", {{"a", a}, {"tile", tile}}, ferry::Compression::kNone);
  const std::map<std::string, ferry::AnyTensor> arrays = ferry::load_npz(folder / "a.npz");
  ferry::save_npz(folder / "b.npz", arrays, ferry::Compression::kDeflate);
  expect(arrays.size() == 2 &&
         values(ferry::load_npz(folder / "b.npz", copy).at("tile")) == packed);
  expect_error(ErrorCode::kIo,
               [&] { return ferry::load_npz(folder / "b.npz", {.max_unpacked_bytes = 8}); });

  ferry::save_views_as_safetensors(folder / "one.safetensors", {{"tile", tile}}, {{"step", "7"}});
  const ferry::Checkpoint shard = ferry::load_safetensors_with(folder / "one.safetensors", copy);
  expect(values(shard.tensors.at("tile")) == packed && shard.metadata.at("step") == "7");
  ferry::save_views_as_safetensors(folder / "two.safetensors", {{"a", a}});
  std::ofstream(folder / "model.safetensors.index.json")
      << R"({"weight_map": {"tile": "one.safetensors", "a": "two.safetensors"}})";
  const ferry::Checkpoint whole = ferry::load_safetensors(folder);
  expect(values(whole.tensors.at("tile")) == packed && values(whole.tensors.at("a")) == values(a));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("operations" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  for (int i = 1; i < argc; ++i) {
    const Stream s = ferry::open(argv[i]).new_stream();
    for (const auto use :
         {use_formulas, use_random_numbers, use_indexing, use_blas, use_layers, use_attention,
          use_convolutions, use_pooling, use_normalisations, use_recurrent_layers, use_optimisers})
      use(s);
    use_files(s, folder);
  }
  std::filesystem::remove_all(folder);
  std::cout << failures << " failures\n";
  return failures == 0 ? 0 : 1;
}
