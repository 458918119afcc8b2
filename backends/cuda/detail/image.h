// What can be read from a module's image without the driver.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace ferry::cuda::detail {

enum class ImageKind { kSource, kPtx, kCubin, kFatbin };

ImageKind kind_of(std::string_view image);

/// The driver takes a binary without its length. Throws `kCompile` if it would read past the end.
void check_bounds(std::string_view image);

/// Empty where the image does not show it, as in a compressed fatbin.
std::optional<std::size_t> parameter_count(std::string_view image, const std::string& symbol);

/// The symbols that may be kernels: a cubin also lists other functions. A fatbin shows only those
/// of its parts that are not compressed.
std::set<std::string> function_symbols(std::string_view image);

}  // namespace ferry::cuda::detail
