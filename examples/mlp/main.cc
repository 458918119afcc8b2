// Trains a classifier with one hidden layer on the rows of a matrix. It shows a forward and a
// backward pass written with `ferry::ops` (network.cc), and a training step that is captured in a
// graph (../common/classifier/training.cc).
#include "examples/common/classifier/training.h"
#include "examples/mlp/network.h"

namespace {

constexpr char kUsage[] =
    R"(usage: mlp --input X.npy --labels Y.npy [--device auto] [--epochs 30] [--hidden 128]
           [--batch 64] [--rate 0.1]

X.npy has an example in each row, and Y.npy its class, counted from 0. A random fifth of the rows is
held out for the test accuracy. Y.npy has shape (N) or (N, 1). Each column of X.npy is standardised,
so its offset and scale do not matter.
)";

int run(const cli::Flags& flags) {
  return classifier::train(
      flags,
      {[](const auto&... arguments) { return std::make_unique<mlp::Network>(arguments...); }, 0.1});
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, classifier::training_flags()}, run);
}
