// Draws a grid of temperatures.
#pragma once

#include <filesystem>

#include "ferry/ferry.h"

namespace heat {

/// A PNG in which the coldest cell is black and the hottest white, through red and yellow. A grid
/// of more than 2048 cells along an axis is thinned. Throws `kIo`, or `kInvalidShape` if it is
/// empty.
void save_picture(const std::filesystem::path& path, const ferry::SharedTensor<float>& grid);

}  // namespace heat
