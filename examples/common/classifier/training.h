// The loop that trains a classifier on the rows of a matrix, for `mlp` and `cnn`.
#pragma once

#include <functional>
#include <memory>

#include "examples/common/classifier/model.h"
#include "tools/cli/flags.h"

namespace classifier {

struct Recipe {
  std::function<std::unique_ptr<Model>(const ferry::Stream& stream, std::int64_t inputs,
                                       std::int64_t hidden, std::int64_t classes)>
      make;
  double rate;  // Unless the flags give another.
  /// Whether a row is an image. Its pixels then keep one scale, and the rate falls towards 0.
  bool has_pixels = false;
  /// Whether a step can be captured in a graph, which one that calls MPI cannot.
  bool is_captured = true;
};

/// The flags that `train` reads.
std::vector<std::string> training_flags();

/// Prints each epoch's loss, and then the accuracy on the rows that it held out.
int train(const cli::Flags& flags, const Recipe& recipe);

}  // namespace classifier
