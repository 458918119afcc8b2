// Reads points from a .npy file.
#pragma once

#include <filesystem>

#include "ferry/ferry.h"

namespace kmeans {

/// The file must hold an array of real numbers that are finite as float32.
/// Throws `kIo` with the file and the cause.
ferry::SharedTensor<float> load_points(const std::filesystem::path& path, std::size_t rank = 2);

}  // namespace kmeans
