#include "examples/common/classifier/data.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "examples/common/npy_input.h"
#include "ferry/interop/files.h"

namespace classifier {
namespace {

using input::ExactRows;

std::runtime_error refusal(const std::filesystem::path& path, const std::string& why) {
  return std::runtime_error("cannot use " + path.string() + ": " + why);
}

std::vector<std::int32_t> load_labels(const std::filesystem::path& path) {
  const ferry::AnyTensor stored = ferry::load_npy(path);
  const ferry::Shape& shape = stored.shape();
  if (shape.rank() != 1 && (shape.rank() != 2 || shape[1] != 1))
    throw refusal(path, "its shape is " + to_string(shape) + ", and labels need (N) or (N, 1)");
  ExactRows rows(path, stored.reshaped({shape[0], 1}));
  std::vector<std::int32_t> labels(shape[0]);
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    const long double label = rows.read(i)[0];
    if (label < 0 || label > 1e6 || label != std::floor(label)) {
      throw refusal(path, "the label in row " + std::to_string(i) +
                              " is not a whole number from 0 to a million");
    }
    labels[i] = static_cast<std::int32_t>(label);
  }
  return labels;
}

struct Column {
  /// One of the column's values. Subtracting it first removes an offset exactly, which subtracting
  /// a rounded mean would not, and leaves a constant column with a variance of exactly 0.
  long double origin = 0;
  long double mean = 0;  // Of what is left.
  long double variance = 0;
  long double factor = 0;

  long double centred(long double value) const { return value - origin - mean; }
};

std::vector<Column> measure(ExactRows& rows, std::span<const std::int64_t> trained,
                            bool has_pixels) {
  std::vector<Column> columns;
  for (const long double value : rows.read(trained[0])) columns.push_back({value});
  const auto for_values = [&](auto action) {
    for (const std::int64_t i : trained) {
      const auto row = rows.read(i);
      for (std::size_t j = 0; j < row.size(); ++j) action(columns[j], row[j]);
    }
  };
  for_values([](Column& column, long double value) { column.mean += value - column.origin; });
  for (Column& column : columns) column.mean /= trained.size();
  for_values([](Column& column, long double value) {
    column.variance += column.centred(value) * column.centred(value);
  });
  long double mean_variance = 0;
  for (Column& column : columns) {
    column.variance /= trained.size();
    mean_variance += column.variance / columns.size();
  }
  for (Column& column : columns) {
    // What never varies in training has no scale and teaches nothing, so it is 0 in every row.
    const long double variance = has_pixels ? mean_variance : column.variance;
    column.factor = variance > 0 ? 1 / std::sqrt(variance) : 0;
  }
  return columns;
}

}  // namespace

Data load_data(const std::filesystem::path& input, const std::filesystem::path& labels,
               bool has_pixels) {
  ExactRows rows(input, ferry::load_npy(input));
  const std::vector<std::int32_t> classes = load_labels(labels);
  const std::int64_t count = rows.shape()[0];
  if (std::ssize(classes) != count || count < 2) {
    throw std::runtime_error("there are " + std::to_string(count) + " rows and " +
                             std::to_string(classes.size()) +
                             " labels; they must be as many, and at least two");
  }
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  Data data{Matrix(rows.shape(), "rows"), Labels({count}, "labels"), count * 4 / 5,
            std::ranges::max(classes) + 1};
  const std::vector<Column> columns =
      measure(rows, std::span(order).first(data.trained), has_pixels);

  const auto [scaled, truth] =
      ferry::acquire(ferry::host(), ferry::write_only(data.rows), ferry::write_only(data.labels));
  std::ranges::transform(order, truth.data(), [&](std::int64_t i) { return classes[i]; });
  float* out = scaled.data();
  for (const std::int64_t i : order) {
    const auto row = rows.read(i);
    for (std::size_t j = 0; j < row.size(); ++j, ++out) {
      *out = static_cast<float>(columns[j].centred(row[j]) * columns[j].factor);
      if (!std::isfinite(*out)) {
        throw refusal(input, "row " + std::to_string(i) + ", column " + std::to_string(j) +
                                 " is too far from the training rows for float32");
      }
    }
  }
  return data;
}

}  // namespace classifier
