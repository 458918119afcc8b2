#include "examples/classifier/training.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>

#include "examples/clustering/points_file.h"
#include "ferry/ops/ops.h"

namespace mlp {
namespace {

namespace ops = ferry::ops;

struct Data {
  Matrix rows;
  Labels labels;
  int classes = 0;
};

/// Shuffled, and scaled by the mean and spread of the `trained` rows: each column by its own,
/// unless they are pixels.
Data prepare(const Matrix& rows, const Matrix& labels, std::size_t trained, bool has_pixels) {
  Data data{Matrix(rows.shape(), "rows"), Labels({labels.size()}, "labels")};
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
      throw std::runtime_error("the label in row " + std::to_string(order[i]) +
                               " is not a whole number from 0 to a million");
    }
    truth.data()[i] = static_cast<int>(label);
    data.classes = std::max(data.classes, truth.data()[i] + 1);
  }
  const std::size_t together = has_pixels ? width : 1;
  for (std::size_t first = 0; first < width; first += together) {
    // Calls `action(value, place in the output)` for the first `count` rows of these columns.
    const auto for_values = [&, values = in.data()](std::size_t count, auto action) {
      for (std::size_t i = 0; i < count; ++i) {
        for (std::size_t j = first; j < first + together; ++j)
          action(double{values[order[i] * width + j]}, i * width + j);
      }
    };
    const auto count = static_cast<double>(trained * together);
    double mean = 0;
    double variance = 0;
    for_values(trained, [&](double value, std::size_t) { mean += value / count; });
    for_values(trained, [&](double value, std::size_t) {
      variance += (value - mean) * (value - mean) / count;
    });
    for_values(order.size(), [&, scaled = out.data()](double value, std::size_t place) {
      scaled[place] = (value - mean) / (variance > 1e-12 ? std::sqrt(variance) : 1);
    });
  }
  return data;
}

}  // namespace

std::vector<std::string> training_flags() {
  return {"input", "labels", "device", "epochs", "hidden", "batch", "rate"};
}

int train(const cli::Flags& flags, const Recipe& recipe) {
  if (!flags.has("input") || !flags.has("labels"))
    throw std::invalid_argument("--input and --labels are needed");
  const std::int64_t batch = flags.positive("batch", 64);
  const double rate = flags.real("rate", recipe.rate);
  const Matrix rows = kmeans::load_points(flags.path("input"));
  const Matrix labels = kmeans::load_points(flags.path("labels"), 1);
  const std::int64_t count = rows.shape()[0];
  if (labels.shape()[0] != count || count < 2) {
    throw std::runtime_error("there are " + std::to_string(count) + " rows and " +
                             std::to_string(labels.size()) +
                             " labels; they must be as many, and at least two");
  }
  const std::int64_t trained = count * 4 / 5;
  const Data data = prepare(rows, labels, trained, recipe.has_pixels);

  const ferry::Device device = flags.device();
  std::cout << "device: " << device.name() << " (" << device.hardware().name << ")\n"
            << std::setprecision(4);
  const std::unique_ptr<Model> model =
      recipe.make(device, rows.shape()[1], flags.positive("hidden", 128), data.classes);
  // A step's graph finds its batch and its rate in these tensors. The last batch may be shorter.
  const std::int64_t full = std::min(batch, trained), steps = (trained - 1) / batch + 1;
  const Matrix inputs(rows.shape().with_rows(full), "batch"), step_size({}, "rate"),
      mean({}, "mean loss");
  const Labels truths({full}, "a batch's labels");
  const auto step_for = [&](std::int64_t size) -> std::function<void()> {
    const auto calls = [&, size] {
      const Matrix loss({});
      model->train(inputs.slice(0, size), truths.slice(0, size), step_size, loss);
      ops::assign(device, mean, mean + loss / static_cast<double>(steps));
    };
    if (!recipe.is_captured) return calls;
    return [&, graph = ferry::Graph::capture(device, calls)] { graph.launch(device); };
  };
  const std::function<void()> step = step_for(full);
  const std::function<void()> last_step = trained % full == 0 ? step : step_for(trained % full);

  const std::int64_t epochs = flags.positive("epochs", 30);
  for (std::int64_t epoch = 1; epoch <= epochs; ++epoch) {
    const double share = recipe.has_pixels ? static_cast<double>(epochs - epoch + 1) / epochs : 1;
    ops::assign(device, step_size, rate * share);
    ops::assign(device, mean, 0);
    for (std::int64_t first = 0; first < trained; first += full) {
      const std::int64_t size = std::min(full, trained - first);
      ops::copy(device, data.rows.slice(first, first + size), inputs.slice(0, size));
      ops::copy(device, data.labels.slice(first, first + size), truths.slice(0, size));
      (size == full ? step : last_step)();
    }
    const auto result = mean.read(ferry::host());
    std::cout << "epoch " << epoch << ": loss " << *result.data() << '\n' << std::flush;
    if (!std::isfinite(*result.data()))
      throw std::runtime_error("the loss is not finite; try a lower --rate");
  }
  std::cout << "test accuracy: "
            << model->accuracy(data.rows.slice(trained, count), data.labels.slice(trained, count))
            << "\nbytes to device: " << device.stats().bytes_in << '\n';
  return 0;
}

}  // namespace mlp
