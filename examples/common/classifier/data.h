// Reads a classifier's examples and labels, and readies them for training.
#pragma once

#include <filesystem>

#include "examples/common/classifier/model.h"

namespace classifier {

struct Data {
  Matrix rows;
  Labels labels;
  /// The rows before this one are for training, and the rest are held out.
  std::int64_t trained = 0;
  int classes = 0;
};

/// Shuffles the rows, and standardises them by the training rows before they become float32, so
/// that no offset or scale matters. Each column loses its mean and is divided by its own spread, or
/// by one spread for all if the columns are pixels. The labels have shape (N) or (N, 1).
/// Throws an exception that names the file and the cause.
Data load_data(const std::filesystem::path& input, const std::filesystem::path& labels,
               bool has_pixels);

}  // namespace classifier
