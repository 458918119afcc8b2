// Reading one array in the .npy format, which is a file or a member of a .npz archive.
#pragma once

#include <functional>
#include <string>

#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {

struct NpyLayout {
  DType dtype;
  Shape shape;
  bool is_fortran = false;
  bool is_big_endian = false;
  /// The number of bytes before the elements.
  std::size_t start = 0;
};

/// `next(count, what)` gives the next `count` bytes, or throws that `what` is cut short.
NpyLayout read_npy_header(const std::function<std::string(std::size_t, const char*)>& next);

/// The array in row-major order and the host's byte order. `stored` has the bytes as they are in
/// the file, and may be changed or become the result.
AnyTensor converted(const NpyLayout& layout, const AnyTensor& stored);

}  // namespace ferry::detail
