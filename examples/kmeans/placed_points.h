// Shifts and scales a file's points to where float32 keeps their differences, and back again.
#pragma once

#include <filesystem>
#include <vector>

#include "ferry/ferry.h"

namespace kmeans {

/// Element (i, j) of the file is `origin[j] + unit * points(i, j)`. All columns have one unit, a
/// power of two, so k-means gives the same labels in both coordinates.
struct PlacedPoints {
  ferry::SharedTensor<float> points;
  std::vector<long double> origin = std::vector<long double>(points.shape()[1]);
  long double unit = 1;
  /// The sum of the squared distances that rounding moved the points by, in the file's units.
  long double rounding = 0;
  /// Whether the file may have digits that float64 lacks, as timestamps in nanoseconds do.
  bool exceeds_float64 = false;

  /// A sum of squared distances between `points`, in the file's units.
  long double restore_inertia(double inertia) const { return inertia * unit * unit; }
  /// In the file's coordinates, as float64, or as `long double` if `exceeds_float64`.
  ferry::AnyTensor restore_centres(const ferry::SharedTensor<float>& centres) const;
};

/// The file must hold a matrix of finite real numbers. If they are float32 and need no shift or
/// scale, the file is mapped and not copied. Throws `kIo` with the file and the cause.
PlacedPoints load_placed(const std::filesystem::path& path);

}  // namespace kmeans
