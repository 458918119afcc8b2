// Trains a convolutional or a recurrent network on small images. It shows the image layers and
// recurrent layers of `ferry::ops`, with their gradients and the optimisers (image_networks.cc).
#include "examples/cnn/image_networks.h"
#include "examples/common/classifier/training.h"

namespace {

constexpr char kUsage[] =
    R"(usage: cnn --input X.npy --labels Y.npy [--recurrent] [--device auto] [--epochs 30]
           [--hidden 128] [--batch 64] [--rate R]

Each row of X.npy is a square image, such as the 64 pixels of an 8 x 8 digit, and Y.npy has its
class, counted from 0. A random fifth of the rows is held out for the test accuracy. Y.npy has shape
(N) or (N, 1). The mean image is subtracted, and all pixels are divided by one spread.

The network has two convolutions, pooling, dropout and a hidden layer, and is trained by SGD with
momentum from a rate of 0.05. With --recurrent it is an LSTM that reads an image's rows, trained by
Adam from a rate of 0.01. Either rate falls towards 0.
)";

int run(const cli::Flags& flags) {
  return classifier::train(flags, flags.has("recurrent")
                                      ? classifier::Recipe{cnn::recurrent_network, 0.01, true}
                                      : classifier::Recipe{cnn::convolutional_network, 0.05, true});
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, classifier::training_flags(), {"recurrent"}}, run);
}
