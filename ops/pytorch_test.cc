// Every layer and gradient against PyTorch's results, and against finite differences.
// pytorch/record_layers.py describes the cases.
#include <iterator>
#include <map>
#include <sstream>

#include "ferry/interop/files.h"
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using Named = std::map<std::string, AnyView>;

struct Case {
  std::string name, layer;
  Values options;
  Named inputs, results;
};

std::vector<Case> recorded(const std::string& layer) {
  const char* const chosen = std::getenv("FERRY_PYTORCH_LAYERS");
  const Checkpoint file = load_safetensors(chosen ? chosen : "ops/pytorch/layers.safetensors");
  std::vector<Case> cases;
  for (const auto& [number, text] : file.metadata) {
    Case made{std::string(number).append(": ").append(text)};
    std::istringstream words(text);
    words >> made.layer;
    if (made.layer != layer) continue;
    made.options.assign(std::istream_iterator<double>(words), {});
    for (const auto& [name, x] : file.tensors) {
      if (name.starts_with(number + "/"))
        (x.dtype() == DType::kFloat64 ? made.results
                                      : made.inputs)[name.substr(number.size() + 1)] = x;
    }
    cases.push_back(made);
  }
  EXPECT_FALSE(cases.empty());
  return cases;
}

/// Runs a case on inputs and outputs that `all` has by name. One that it lacks is `{}`.
struct Runner {
  ops::Size2 pair(std::size_t first) const { return {int(o[first]), int(o[first + 1])}; }

  void convolution() {
    const ops::ConvolutionOptions options{pair(0), pair(2), pair(4), int(o[6])};
    ops::convolution(s, all["x"], all["weights"], all["bias"], all["y"], options);
    if (!backward) return;
    ops::convolution_gradient(s, all["x"], all["weights"], all["dy"], all["dx"], all["dweights"],
                              all["dbias"], options);
  }

  void pool(bool is_maximum) {
    const ops::PoolOptions options{pair(0), pair(2), pair(4), o[6] != 0, o[7] != 0};
    (is_maximum ? ops::max_pool : ops::average_pool)(s, all["x"], all["y"], options);
    if (!backward) return;
    is_maximum ? ops::max_pool_gradient(s, all["x"], all["dy"], all["dx"], options)
               : ops::average_pool_gradient(s, all["dy"], all["dx"], options);
  }

  void batch_norm() {
    const ops::BatchNormOptions options{o[0] != 0, o[1], o[2]};
    ops::assign(s, all["new_mean"], all["mean"]);
    ops::assign(s, all["new_variance"], all["variance"]);
    ops::batch_norm(s, all["x"], all["gain"], all["bias"], all["new_mean"], all["new_variance"],
                    all["y"], options);
    if (!backward) return;
    ops::batch_norm_gradient(s, all["x"], all["gain"], all["mean"], all["variance"], all["dy"],
                             all["dx"], all["dgain"], all["dbias"], options);
  }

  void local_response_norm() {
    const ops::LocalResponseOptions options{int(o[0]), o[1], o[2], o[3]};
    ops::local_response_norm(s, all["x"], all["y"], options);
    if (backward) ops::local_response_norm_gradient(s, all["x"], all["dy"], all["dx"], options);
  }

  void embedding() {
    ops::embedding(s, all["table"], all["ids"], all["y"]);
    if (backward) ops::embedding_gradient(s, all["ids"], all["dy"], all["dtable"]);
  }

  void recurrent() {
    const auto weights = [&](const std::string& prefix) {
      std::vector<ops::RecurrentWeights> list;
      while (all.contains("input" + std::to_string(list.size()))) {
        const auto one = [&, i = list.size()](const char* name) {
          return all[prefix + name + std::to_string(i)];
        };
        list.push_back({one("input"), one("hidden"), one("ib"), one("hb")});
      }
      return list;
    };
    const auto state = [&](const std::string& prefix) {
      return ops::RecurrentState{all[prefix + "h"], all[prefix + "c"]};
    };
    ops::RecurrentTape tape;
    ops::recurrent(s, all["x"], weights(""), state(""), all["y"], state("last_"),
                   {static_cast<ops::Cell>(int(o[0])), o[1] != 0}, backward ? &tape : nullptr);
    if (backward)
      ops::recurrent_gradient(s, tape, all["dy"], state("dlast_"), all["dx"], weights("d"),
                              state("d"));
  }

  void optimise(bool is_adam) {
    const AnyView y = all["y"];
    const AnyTensor first(ops::detail::computed_for(y.dtype()), y.shape()),
        second(first.dtype(), y.shape());
    ops::assign(s, y, all["x"]);
    for (const AnyTensor& state : {first, second}) ops::assign(s, state, 0);
    for (int step = 1; step <= 3; ++step) {
      const AnyView slope = all["slope" + std::to_string(step - 1)];
      // One of the steps takes its numbers from tensors.
      const ops::Expr rate = step == 2 ? ops::Expr(dense_of(first.dtype(), {}, {o[0]})) : o[0];
      const ops::Expr count = step == 2 ? ops::Expr(dense_of(DType::kInt64, {}, {2})) : step;
      is_adam ? ops::adam(s, slope, y, first, second, rate, count,
                          {.weight_decay = o[1], .decoupled = o[2] != 0})
              : ops::sgd(s, slope, y, first, rate, {.weight_decay = o[1], .nesterov = o[2] != 0});
    }
  }

  void run(const std::string& layer) {
    if (layer == "convolution") convolution();
    if (layer.ends_with("pool")) pool(layer == "max_pool");
    if (layer == "batch_norm") batch_norm();
    if (layer == "local_response_norm") local_response_norm();
    if (layer == "embedding") embedding();
    if (layer == "recurrent") recurrent();
    if (layer == "sgd" || layer == "adam") optimise(layer == "adam");
  }

  Stream s;
  const Values& o;
  Named all;
  bool backward;
};

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

class Recorded : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  /// Returns all of the case's tensors. With `by_pixels`, images have their channels together.
  Named run(const Case& c, const Named& inputs, DType dtype, bool by_pixels, bool backward) const {
    const auto fresh = [&](const Shape& shape) -> AnyView {
      if (!by_pixels || shape.rank() != 4) return AnyTensor(dtype, shape);
      return AnyTensor(dtype, {shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
    };
    Runner runner{s, c.options, {}, backward};
    for (const auto& [name, x] : inputs) {
      runner.all[name] = name == "ids" ? x : fresh(x.shape());
      if (name != "ids") ops::assign(host(), runner.all[name], x);
    }
    for (const auto& [name, x] : c.results)
      ops::assign(host(), runner.all[name] = fresh(x.shape()), NAN);
    runner.run(c.layer);
    return runner.all;
  }

  /// An OpenCL driver on a CPU takes half a second for each kernel, and so gets a share.
  bool is_left_out(std::size_t number, std::size_t share) const {
    const Hardware hardware = s.device().hardware();
    return hardware.backend == "opencl" && hardware.type != HardwareType::kGpu &&
           !std::getenv("FERRY_PYTORCH_LAYERS") && number % share != 0;
  }

  const Stream s = open(std::get<0>(GetParam())).new_stream();
  const std::vector<Case> cases = recorded(std::get<1>(GetParam()));
};

class Layer : public Recorded {};
class Gradient : public Recorded {};

TEST_P(Layer, AgreesWithPytorch) {
  std::size_t number = 0;
  for (const Case& c : cases) {
    for (const auto& [dtype, tolerance] : {std::pair(DType::kFloat32, 1e-5),
                                           {DType::kFloat64, 1e-12},
                                           {DType::kFloat16, 3e-3},
                                           {DType::kBFloat16, 2.5e-2}}) {
      for (const bool by_pixels : {false, true}) {
        if (is_left_out(number++, c.layer == "recurrent" ? 43 : 9)) continue;
        const bool backward = !by_pixels || c.layer != "recurrent";  // Which has no images.
        const Named all = run(c, c.inputs, dtype, by_pixels, backward);
        double allowed = tolerance;
        // cuDNN's recurrent kernels have an approximate tanh.
        if (c.layer == "recurrent" && dtype.size == 4 && s.device().hardware().backend == "cuda")
          allowed = 8e-5;
        // A ReLU's slope jumps where 16 bits round a sum to the other side of 0.
        const bool has_kinks = c.layer == "recurrent" && c.options[0] == 0 && dtype.size == 2;
        for (const auto& [name, x] : c.results) {
          if (!backward && name.starts_with('d')) continue;
          const Values expected = contents_of(x),
                       error = each(std::minus(), contents_of(all.at(name)), expected);
          EXPECT_LE(std::sqrt(dot(error, error)),
                    (has_kinks && name.starts_with('d') ? 0.2 : allowed) *
                        (std::sqrt(dot(expected, expected)) + 0.5))
              << name << ' ' << x.shape() << " of case " << c.name << " in " << dtype
              << (by_pixels ? " by pixels" : "");
        }
      }
    }
  }
}

TEST_P(Gradient, AgreesWithFiniteDifferences) {
  std::mt19937 random;
  const auto noise = [&](const AnyView& like) {
    Values values(like.size());
    for (double& value : values) value = std::uniform_real_distribution(-0.01, 0.01)(random);
    return values;
  };
  const auto moved = [](const AnyView& x, const Values& along, double step) {
    return dense_of(DType::kFloat64, x.shape(),
                    each([&](double a, double b) { return a + step * b; }, contents_of(x), along));
  };
  std::size_t number = 0;
  for (const Case& c : cases) {
    if (is_left_out(number++, 6)) continue;
    // Equal values would put a maximum on a kink.
    Named inputs = c.inputs;
    for (auto& [name, x] : inputs) {
      if (name != "ids") x = moved(x, noise(x), 1);
    }
    const Named all = run(c, inputs, DType::kFloat64, number % 2 == 0, true);
    for (const auto& [name, x] : inputs) {
      if (!c.results.contains("d" + name)) continue;
      const Values along = noise(x);
      const auto loss = [&, varied = name](double step) {
        Named near = inputs;
        near[varied] = moved(near[varied], along, step);
        const Named outputs = run(c, near, DType::kFloat64, number % 2 == 0, false);
        double sum = 0;
        for (const char* output : {"y", "last_h", "last_c"}) {
          if (c.results.contains(output))
            sum += dot(contents_of(outputs.at(output)),
                       contents_of(inputs.at(std::string("d") + output)));
        }
        return sum;
      };
      const double slope = dot(contents_of(all.at("d" + name)), along);
      EXPECT_NEAR((loss(1e-5) - loss(-1e-5)) / 2e-5, slope, 1e-6 * (std::abs(slope) + 1))
          << name << " of case " << c.name;
    }
  }
}

#define FERRY_FOR_LAYERS(Suite, ...)                                                     \
  INSTANTIATE_TEST_SUITE_P(                                                              \
      , Suite,                                                                           \
      ::testing::Combine(                                                                \
          ::testing::ValuesIn(devices_for_ops()),                                        \
          ::testing::Values("convolution", "max_pool", "average_pool", "batch_norm",     \
                            "local_response_norm", "embedding", __VA_ARGS__)),           \
      [](const auto& test) {                                                             \
        return DeviceLabel::of(std::get<0>(test.param)) + "_" + std::get<1>(test.param); \
      })
FERRY_FOR_LAYERS(Layer, "recurrent", "sgd", "adam");
FERRY_FOR_LAYERS(Gradient, "recurrent");

}  // namespace
}  // namespace ferry::testing
