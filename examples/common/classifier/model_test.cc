// Trains the networks of `mlp` and `cnn` on small made-up data.
#include <random>

#include "examples/cnn/image_networks.h"
#include "examples/mlp/network.h"
#include "tests/support/helpers.h"

namespace classifier {
namespace {

using namespace ferry::testing;

class Classifier : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Classifier, ::testing::ValuesIn(first_device_of_each_backend()),
                         DeviceLabel());

TEST_P(Classifier, LearnsWhatNoLineSeparates) {
  std::mt19937 random;
  std::vector<float> points(2 * 200);
  std::vector<std::int32_t> classes(200);
  for (float& value : points)
    value = (random() % 2 == 0 ? 1 : -1) * (0.3F + random() % 100 / 100.0F);
  for (std::size_t i = 0; i < classes.size(); ++i)
    classes[i] = points[2 * i] * points[2 * i + 1] > 0 ? 1 : 0;
  Matrix rows = tensor_of(points);
  rows.reshape({200, 2});
  const Labels labels = tensor_of(classes);

  mlp::Network network(ferry::open(GetParam()).new_stream(), 2, 16, 2);
  const Matrix loss({});
  for (int step = 0; step < 80; ++step)
    network.train(rows.slice(0, 150), labels.slice(0, 150), 0.5, loss);
  EXPECT_LT(contents(loss)[0], 0.1);
  EXPECT_EQ(network.accuracy(rows.slice(150, 200), labels.slice(150, 200)), 1);
}

TEST_P(Classifier, ImageNetworksTellARowFromAColumn) {
  std::vector<float> pixels;
  std::vector<std::int32_t> classes;
  for (int image = 0; image < 8; ++image) {
    classes.push_back(image % 2);
    for (int pixel = 0; pixel < 16; ++pixel)
      pixels.push_back((image % 2 == 0 ? pixel / 4 : pixel % 4) == image / 2 ? 1 : -0.3F);
  }
  const Matrix rows = tensor_of(pixels).reshaped({8, 16}), loss({});
  const ferry::Stream stream = ferry::open(GetParam()).new_stream();
  for (const auto make : {cnn::convolutional_network, cnn::recurrent_network}) {
    const std::unique_ptr<Model> model = make(stream, 16, 16, 2);
    for (int step = 0; step < 40; ++step) model->train(rows, tensor_of(classes), 0.02, loss);
    EXPECT_LT(contents(loss)[0], 0.2);
    EXPECT_EQ(model->accuracy(rows, tensor_of(classes)), 1);
    EXPECT_THROW(make(stream, 15, 16, 2), std::runtime_error);
  }
}

}  // namespace
}  // namespace classifier
