// Every kind of operation gives the same in a graph as by itself, wherever its tensors have moved.
#include <map>

#include "ops/test_support.h"
#include "tests/support/fake_backend.h"

namespace ferry::testing {
namespace {

using ops::Activation;

/// Hands out a case's tensors. It is run twice, and gets the same contents each time.
class Tensors {
 public:
  AnyTensor in(const Shape& shape, DType dtype = DType::kFloat32) {
    inputs_.emplace_back(dtype, shape);
    return inputs_.back();
  }
  /// Below 5.
  AnyTensor indices(const Shape& shape) { return in(shape, DType::kInt32); }
  AnyTensor out(const Shape& shape, DType dtype = DType::kFloat32) {
    return outputs.emplace_back(in(shape, dtype));
  }

  void fill(int seed) const {
    for (const AnyTensor& x : inputs_) {
      const ops::Expr value = ops::uniform(++seed);
      ops::assign(host(), x, x.dtype() == DType::kInt32 ? value * 5 : value - 0.5);
    }
  }
  void drop(const Device& device) const {
    for (const AnyTensor& x : inputs_) x.drop(device);
  }

  std::vector<AnyTensor> outputs;

 private:
  std::vector<AnyTensor> inputs_;
};

using Work = std::function<void(const Stream&)>;
using Case = Work (*)(Tensors&);

Work formulas(Tensors& t) {
  return [x = t.in({37, 130}), bias = t.in({130}), y = t.out({37, 130}), turned = t.out({130, 20}),
          sums = t.out({1, 130}), total = t.out({})](const Stream& s) {
    ops::assign(s, y, ops::tanh(x * 2 + bias) + y);
    ops::assign(s, turned, y.block({{3, 23}}).permute({1, 0}));
    ops::assign(s, y.block({{0, 37}, {1, 130}}), y.block({{0, 37}, {0, 129}}));
    ops::sum(s, y, sums);
    ops::nrm2(s, turned, total);
  };
}

Work rows(Tensors& t) {
  return [x = t.in({33, 200}), gain = t.in({200}), labels = t.indices({33}), y = t.out({33, 200}),
          dx = t.out({33, 200}), dgain = t.out({200}), dbias = t.out({200}),
          loss = t.out({})](const Stream& s) {
    ops::layer_norm(s, x, gain, gain, y);
    ops::layer_norm_gradient(s, x, gain, y, dx, dgain, dbias);
    ops::cross_entropy(s, y, labels, loss);
    ops::softmax(s, y, y);
    ops::sgd(s, dx, y, x.clone(), loss);
  };
}

Work indexing(Tensors& t) {
  return
      [table = t.in({5, 40}), ids = t.indices({9}), picked = t.out({9, 40}), sums = t.out({5, 40}),
       joined = t.out({14, 40}), scanned = t.out({14, 40})](const Stream& s) {
        ops::embedding(s, table, ids, picked);
        ops::scatter_add(s, picked, 0, ids, sums);
        ops::concatenate(s, {picked, sums}, 0, joined);
        ops::cumulative_sum(s, joined, 1, scanned);
      };
}

Work products(Tensors& t) {
  return [a = t.in({260, 300}), b = t.in({300, 272}), bias = t.in({272}), c = t.out({260, 272}),
          layer = t.out({260, 272}), row = t.out({1, 272}),
          square = t.out({20, 20})](const Stream& s) {
    ops::gemm(s, a, b, c, {.beta = 0.5});
    ops::linear(s, a, b, bias, layer);
    ops::linear(s, a.slice(7, 8), b, bias, row, {Activation::kGelu});
    ops::gemm(s, square, square, square);
    ops::gemm(s, a.block({{0, 20}, {5, 25}}), b.block({{1, 21}, {2, 22}}), square, {.beta = 1});
  };
}

Work attention(Tensors& t) {
  return [q = t.in({4, 30, 16}), k = t.in({2, 50, 16}), out = t.out({4, 30, 16}),
          qkv = t.in({2, 96}), cache = t.out({9, 64}), mixed = t.out({2, 32})](const Stream& s) {
    ops::attention(s, q, k, k, out, {.causal = true});
    ops::causal_attention(s, qkv, 2, cache, 5, mixed);
  };
}

Work images(Tensors& t) {
  return [x = t.in({2, 8, 12, 12}), weights = t.in({16, 8, 3, 3}), bias = t.in({16}),
          y = t.out({2, 16, 12, 12}), pooled = t.out({2, 16, 6, 6}), dx = t.out({2, 8, 12, 12}),
          dweights = t.out({16, 8, 3, 3})](const Stream& s) {
    ops::convolution(s, x, weights, bias, y, {.padding = 1}, {.activation = Activation::kRelu});
    ops::max_pool(s, y, pooled, {.window = 2});
    ops::convolution_gradient(s, x, weights, y, dx, dweights, {}, {.padding = 1});
  };
}

Work recurrence(Tensors& t) {
  return
      [x = t.in({5, 3, 6}), input = t.in({32, 6}), hidden = t.in({32, 8}), y = t.out({5, 3, 8}),
       dx = t.out({5, 3, 6}), dinput = t.out({32, 6}), dhidden = t.out({32, 8})](const Stream& s) {
        ops::RecurrentTape tape;
        ops::recurrent(s, x, {{input, hidden}}, {}, y, {}, {}, &tape);
        ops::recurrent_gradient(s, tape, y, {}, dx, {{dinput, dhidden}}, {});
      };
}

const std::map<std::string, Case> kCases{
    {"formulas", formulas},   {"rows", rows},     {"indexing", indexing},    {"products", products},
    {"attention", attention}, {"images", images}, {"recurrence", recurrence}};

void expect_same_in_a_graph(const Device& device, Case make) {
  Tensors eager, captured;
  const Work directly = make(eager), in_graph = make(captured);
  const Stream s = device.new_stream();
  const Meter meter(device);
  const Graph graph = Graph::capture(s, [&] { in_graph(s); });
  if (!device.is_host()) {
    EXPECT_EQ(meter.bytes_in() + meter.bytes_out(), 0);
  }
  std::vector<AnyTensor> squatters;
  for (int round = 0; round < 4; ++round) {
    for (const Tensors* tensors : {&eager, &captured}) tensors->fill(100 * round);
    directly(host());
    graph.launch(s);
    for (std::size_t i = 0; i < eager.outputs.size(); ++i) {
      const Values expected = values_of(eager.outputs[i]), actual = values_of(captured.outputs[i]);
      for (std::size_t j = 0; j < actual.size(); ++j)
        ASSERT_NEAR(actual[j], expected[j], 2e-4 * (1 + std::abs(expected[j])))
            << round << ' ' << i << ' ' << j;
    }
    if (round != 0 || device.is_host()) continue;
    captured.drop(device);
    for (const AnyTensor& like : captured.outputs)
      squatters.emplace_back(like.dtype(), Shape{std::min<std::size_t>(like.size(), 5000)})
          .write_only(s)
          .release();
  }
}

using Captured = ::testing::TestWithParam<std::tuple<std::string, std::string>>;
INSTANTIATE_TEST_SUITE_P(, Captured,
                         ::testing::Combine(::testing::ValuesIn(devices_for_ops()),
                                            ::testing::Values("formulas", "rows", "indexing",
                                                              "products", "attention", "images",
                                                              "recurrence")),
                         [](const auto& test) {
                           return DeviceLabel::of(std::get<0>(test.param)) + '_' +
                                  std::get<1>(test.param);
                         });

TEST_P(Captured, IsAsIfItWereCalledAgain) {
  expect_same_in_a_graph(open(std::get<0>(GetParam())), kCases.at(std::get<1>(GetParam())));
}

TEST_P(Captured, WorksInABudgetThatItsOperandsExceed) {
  const Device device = open(std::get<0>(GetParam()));
  if (device.is_host()) GTEST_SKIP() << "the host is where evicted bytes go";
  const std::string name = std::get<1>(GetParam());
  device.set_memory_budget(name == "products" ? 400'000 : name == "images" ? 60'000 : 24'000);
  expect_same_in_a_graph(device, kCases.at(name));
  device.set_memory_budget(UINT64_MAX);
}

// Each call fits only if it is not charged for the blocks that other calls use.
TEST(CapturedInATightBudget, ACallNeedsOnlyItsOwnBytes) {
  for (const std::string& name : first_device_of_each_backend()) {
    const Device device = open(name);
    if (device.is_host()) continue;
    const auto a = tensor_of(std::vector(2304, 1.0F)), b = tensor_of(std::vector(2304, 2.0F));
    const SharedTensor<float> total({});
    device.set_memory_budget(12'000);
    const Graph graph = Graph::capture(device, [&] {
      const SharedTensor<float> temporary({768});
      ops::assign(device, temporary, a.slice(0, 768) + b.slice(0, 768));
      ops::assign(device, a.slice(0, 768), temporary * 2);
      ops::assign(device, b, b + 1);
      ops::sum(device, a, total);
    });
    graph.launch(device);
    EXPECT_EQ(contents(total)[0], 768 * 6 + 1536) << name;
    device.set_memory_budget(UINT64_MAX);
  }
}

TEST(CapturedOnAPlugIn, FallsBackToTheHostAtEachLaunch) {
  for (const auto& [name, make] : kCases) {
    SCOPED_TRACE(name);
    Tensors eager, captured;
    const Work directly = make(eager), in_graph = make(captured);
    const Device device = fake_device();
    const Graph graph = Graph::capture(device, [&] { in_graph(device); });
    for (const Tensors* tensors : {&eager, &captured}) tensors->fill(1);
    directly(device);
    graph.launch(device);
    // scatter_add adds in any order there.
    for (std::size_t i = 0; i < eager.outputs.size(); ++i) {
      const Values expected = values_of(eager.outputs[i]), actual = values_of(captured.outputs[i]);
      for (std::size_t j = 0; j < actual.size(); ++j)
        ASSERT_NEAR(actual[j], expected[j], 1e-5) << i;
    }
  }
}

TEST(CapturedOnSim, NamesTheLineOfAnOperationOnAnotherStream) {
  const Stream s = open("sim:0").new_stream();
  const SharedTensor<float> x({4}), total({});
  const std::string line = std::to_string(__LINE__ + 3);
  const auto calls = [&] {
    ops::assign(s, x, 1);
    ops::sum(host(), x, total);
  };
  EXPECT_FERRY_ERROR(Graph::capture(s, calls), kInvalidArgument, "captured_test.cc:" + line);
}

}  // namespace
}  // namespace ferry::testing
