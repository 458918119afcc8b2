// Reads points from a .npy file.
#pragma once

#include <filesystem>

#include "ferry/ferry.h"

namespace kmeans {

/// The file must hold an array of real numbers that are finite as float32.
/// Throws `kIo` with the file and the cause.
ferry::SharedTensor<float> load_points(const std::filesystem::path& path, std::size_t rank = 2);

/// The two halves of that, for a program that loads only some rows of the file.
void require_rank(const std::filesystem::path& path, const ferry::Shape& shape, std::size_t rank);
ferry::SharedTensor<float> finite_floats(const std::filesystem::path& path,
                                         const ferry::AnyTensor& stored,
                                         std::int64_t first_row = 0);

}  // namespace kmeans
