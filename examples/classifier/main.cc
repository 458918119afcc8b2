// Trains a classifier on the rows of a matrix.
#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>

#include "examples/classifier/network.h"
#include "examples/clustering/points_file.h"
#include "ferry/ops/ops.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] =
    R"(usage: mlp --input X.npy --labels Y.npy [--device auto] [--epochs 30] [--hidden 128]
           [--batch 64] [--rate 0.1]

X.npy has an example in each row, and Y.npy its class, counted from 0. A random fifth of the rows is
held out for the test accuracy.
)";

struct Data {
  mlp::Matrix rows;
  mlp::Labels labels;
  int classes = 0;
};

/// Shuffled, with each column scaled by the mean and spread of the `trained` rows.
Data prepare(const mlp::Matrix& rows, const mlp::Matrix& labels, std::size_t trained) {
  Data data{mlp::Matrix(rows.shape(), "rows"), mlp::Labels({labels.size()}, "labels")};
  const auto [in, classes, out, truth] =
      ferry::acquire(ferry::host(), ferry::read(rows), ferry::read(labels),
                     ferry::write_only(data.rows), ferry::write_only(data.labels));
  std::vector<std::size_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  const std::size_t width = rows.shape()[1];
  for (std::size_t i = 0; i < order.size(); ++i) {
    const float label = classes.data()[order[i]];
    if (label < 0 || label > 1e6 || label != std::floor(label)) {
      throw std::runtime_error("label " + std::to_string(order[i]) +
                               " is not a whole number from 0 to a million");
    }
    truth.data()[i] = static_cast<int>(label);
    data.classes = std::max(data.classes, truth.data()[i] + 1);
  }
  for (std::size_t column = 0; column < width; ++column) {
    const auto value = [&, values = in.data()](std::size_t i) -> double {
      return values[order[i] * width + column];
    };
    double mean = 0;
    double variance = 0;
    for (std::size_t i = 0; i < trained; ++i) mean += value(i) / trained;
    for (std::size_t i = 0; i < trained; ++i)
      variance += (value(i) - mean) * (value(i) - mean) / trained;
    for (std::size_t i = 0; i < order.size(); ++i)
      out.data()[i * width + column] =
          (value(i) - mean) / (variance > 1e-12 ? std::sqrt(variance) : 1);
  }
  return data;
}

int run(const cli::Flags& flags) {
  if (!flags.has("input") || !flags.has("labels"))
    throw std::invalid_argument("--input and --labels are needed");
  const std::int64_t batch = flags.positive("batch", 64);
  const double rate = flags.real("rate", 0.1);
  const mlp::Matrix rows = kmeans::load_points(flags.path("input"));
  const mlp::Matrix labels = kmeans::load_points(flags.path("labels"), 1);
  const std::int64_t count = rows.shape()[0];
  if (labels.shape()[0] != count || count < 2) {
    throw std::runtime_error("there are " + std::to_string(count) + " rows and " +
                             std::to_string(labels.size()) +
                             " labels; they must be as many, and at least two");
  }
  const std::int64_t trained = count * 4 / 5;
  const Data data = prepare(rows, labels, trained);

  const ferry::Device device = flags.device();
  std::cout << "device: " << device.name() << " (" << device.hardware().name << ")\n"
            << std::setprecision(4);
  mlp::Network network(device, rows.shape()[1], flags.positive("hidden", 128), data.classes);
  const mlp::Matrix losses({(trained - 1) / batch + 1}, "losses");
  const mlp::Matrix mean({}, "mean loss");
  for (std::int64_t epoch = 1; epoch <= flags.positive("epochs", 30); ++epoch) {
    for (std::int64_t first = 0; first < trained; first += batch) {
      const std::int64_t end = std::min(first + batch, trained);
      mlp::Matrix loss = losses.slice(first / batch, first / batch + 1);
      loss.reshape({});
      network.train(data.rows.slice(first, end), data.labels.slice(first, end), rate, loss);
    }
    ferry::ops::sum(device, ferry::ops::Expr(losses) / static_cast<double>(losses.size()), mean);
    const auto result = mean.read(ferry::host());
    std::cout << "epoch " << epoch << ": loss " << *result.data() << '\n' << std::flush;
  }
  std::cout << "test accuracy: "
            << network.accuracy(data.rows.slice(trained, count), data.labels.slice(trained, count))
            << "\nbytes to device: " << device.stats().bytes_in << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv,
                  {kUsage, {"input", "labels", "device", "epochs", "hidden", "batch", "rate"}},
                  run);
}
