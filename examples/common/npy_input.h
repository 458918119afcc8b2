// Reads a program's input from a .npy file of any real type, and says what is wrong with a bad one.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "ferry/ferry.h"

namespace input {

/// The file must hold an array with `rank` axes, of real numbers that are finite as float32. Throws
/// `kIo` with the file and the cause.
ferry::SharedTensor<float> load_floats(const std::filesystem::path& path, std::size_t rank = 2);

/// The two checks of `load_floats`, for a program that loads only some rows of the file. `stored`
/// holds the rows from `first_row` on.
void require_rank(const std::filesystem::path& path, const ferry::Shape& shape, std::size_t rank);
ferry::SharedTensor<float> finite_floats(const std::filesystem::path& path,
                                         const ferry::AnyTensor& stored,
                                         std::int64_t first_row = 0);

/// Reads a matrix a row at a time with no rounding, for a program that shifts and scales the
/// numbers before they become float32. A `long double` holds every float64 and every 64-bit
/// integer.
class ExactRows {
 public:
  /// `stored` came from `path`. It must be 2-D, real and not empty. Throws `kIo` with the cause.
  ExactRows(std::filesystem::path path, const ferry::AnyTensor& stored);

  const ferry::Shape& shape() const { return shape_; }
  /// Valid until the next call. Throws `kIo` unless each number is finite as float64.
  std::span<const long double> read(std::int64_t row);

 private:
  std::filesystem::path path_;
  ferry::Shape shape_;
  std::function<void(std::int64_t row, std::span<long double> out)> convert_;
  std::vector<long double> row_;
};

}  // namespace input
