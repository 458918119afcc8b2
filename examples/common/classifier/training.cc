#include "examples/common/classifier/training.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "examples/common/classifier/data.h"
#include "ferry/ops/ops.h"

namespace classifier {

namespace ops = ferry::ops;

std::vector<std::string> training_flags() {
  return {"input", "labels", "device", "epochs", "hidden", "batch", "rate"};
}

int train(const cli::Flags& flags, const Recipe& recipe) {
  if (!flags.has("input") || !flags.has("labels"))
    throw std::invalid_argument("--input and --labels are needed");
  const std::int64_t batch = flags.positive("batch", 64);
  const double rate = flags.real("rate", recipe.rate);
  const Data data = load_data(flags.path("input"), flags.path("labels"), recipe.has_pixels);
  const std::int64_t count = data.rows.shape()[0], trained = data.trained;

  const ferry::Device device = flags.device();
  std::cout << "device: " << device.name() << " (" << device.hardware().name << ")\n"
            << std::setprecision(4);
  const std::unique_ptr<Model> model =
      recipe.make(device, data.rows.shape()[1], flags.positive("hidden", 128), data.classes);
  // A step's graph finds its batch and its rate in these tensors. The last batch may be shorter.
  const std::int64_t full = std::min(batch, trained), steps = (trained - 1) / batch + 1;
  const Matrix inputs(data.rows.shape().with_rows(full), "batch"), step_size({}, "rate"),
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
    if (!std::isfinite(*result.data())) {
      throw std::runtime_error("the loss is not finite in epoch " + std::to_string(epoch) +
                               "; try a lower --rate");
    }
  }
  const double accuracy =
      model->accuracy(data.rows.slice(trained, count), data.labels.slice(trained, count));
  std::cout << "test accuracy: " << accuracy << "\nbytes to device: " << device.stats().bytes_in
            << '\n';
  return 0;
}

}  // namespace classifier
