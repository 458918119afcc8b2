#include "examples/resnet/resnet.h"

#include "tests/support/helpers.h"

namespace resnet {
namespace {

using namespace ferry::testing;
using Tensors = std::map<std::string, ferry::AnyTensor>;

Tensor filled(const ferry::Shape& shape, float value) {
  return tensor_of(std::vector(shape.size(), value)).reshaped(shape);
}

/// Each convolution takes the mean of its channels at the window's centre, and each normalisation
/// is 2 (x - 1) + 2.5. So a layer turns a positive x into 2 x + 0.5.
Tensors model(bool has_bottlenecks) {
  Tensors all;
  const auto add = [&](const std::string& convolution, const std::string& norm, int outputs,
                       int inputs, int side) {
    const Tensor weights = filled({outputs, inputs, side, side}, 0);
    ferry::ops::assign(
        ferry::host(),
        weights.block(
            {{0, outputs}, {0, inputs}, {side / 2, side / 2 + 1}, {side / 2, side / 2 + 1}}),
        1.0 / inputs);
    all[convolution + ".weight"] = weights;
    for (const auto& [name, value] : {std::pair(".weight", 4.0F),
                                      {".running_var", 4 - 1e-5F},
                                      {".running_mean", 1},
                                      {".bias", 2.5}})
      all[norm + name] = filled({outputs}, value);
  };
  add("conv1", "bn1", 4, 3, 7);
  for (const std::string block : {"layer1.0.", "layer2.0.", "layer3.0.", "layer4.0."}) {
    add(block + "conv1", block + "bn1", 4, 4, has_bottlenecks ? 1 : 3);
    add(block + "conv2", block + "bn2", 4, has_bottlenecks ? 2 : 4, 3);
    if (has_bottlenecks) add(block + "conv3", block + "bn3", 4, 4, 1);
    if (block != "layer1.0.") add(block + "downsample.0", block + "downsample.1", 4, 4, 1);
  }
  all["fc.weight"] = filled({2, 4}, 0.25);
  all["fc.bias"] = tensor_of<float>({0, 100});
  return all;
}

class Resnet : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Resnet, ::testing::ValuesIn(first_device_of_each_backend()),
                         DeviceLabel());

TEST_P(Resnet, RunsBothKindsOfBlock) {
  const ferry::Stream stream = ferry::open(GetParam()).new_stream();
  for (const bool has_bottlenecks : {false, true}) {
    const auto layer = [](double x) { return 2 * x + 0.5; };
    double x = layer(1);
    for (int block = 0; block < 4; ++block)
      x = layer(layer(has_bottlenecks ? layer(x) : x)) + (block == 0 ? x : layer(x));
    const Network network(model(has_bottlenecks), false);
    const std::vector<float> logits = contents(network.logits(stream, filled({1, 3, 9, 6}, 1)));
    ASSERT_EQ(logits.size(), 2);
    EXPECT_NEAR(logits[0], x, 1e-4 * x);
    EXPECT_NEAR(logits[1], x + 100, 1e-4 * x);
    EXPECT_EQ(network.logits(stream, filled({0, 3, 9, 6}, 1)).shape(), (ferry::Shape{0, 2}));
  }
}

TEST(ResnetModel, ATensorThatIsMissingOrLeftOverIsNamed) {
  const auto refusal = [](const Tensors& tensors) -> std::string {
    try {
      const Network network(tensors, false);
      return "none";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  };
  Tensors tensors = model(false);
  tensors["layer1.0.se.fc1.weight"] = filled({1}, 0);
  EXPECT_NE(refusal(tensors).find("'layer1.0.se.fc1.weight' has no place"), std::string::npos);
  tensors["layer3.0.bn1.bias"] = filled({5}, 0);
  EXPECT_NE(refusal(tensors).find("'layer3.0.bn1.bias' of float32 [5]"), std::string::npos);
  tensors.erase("bn1.bias");
  EXPECT_NE(refusal(tensors).find("no tensor 'bn1.bias'"), std::string::npos);
}

}  // namespace
}  // namespace resnet
