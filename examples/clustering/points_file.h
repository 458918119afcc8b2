// Reads points from a .npy file.
#pragma once

#include <filesystem>

#include "ferry/ferry.h"

namespace kmeans {

/// The file must hold a row-major, little-endian float32 matrix of finite values.
/// Throws `kIo` with the file and the cause.
ferry::SharedTensor<float> load_points(const std::filesystem::path& path);

}  // namespace kmeans
