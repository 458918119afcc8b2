#include "examples/heat/picture.h"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "ferry/kernels/kernels.h"

namespace heat {
namespace {

constexpr std::int64_t kMostPixels = 2048;

FERRY_KERNEL(find_ends, (In(float, 2, u), Minimum(float, low), Maximum(float, high)), (i, j), {
  low = min(low, u(i, j));
  high = max(high, u(i, j));
});

FERRY_KERNEL(paint,
             (In(float, 2, u), In(float, 0, low), In(float, 0, high), Value(std::int64_t, step),
              Out(std::uint8_t, 3, pixels)),
             (i, j, colour), {
               const double span = double(high()) - low();
               const double warmth = span > 0 ? (double(u(i * step, j * step)) - low()) / span : 0;
               pixels(i, j, colour) = std::uint8_t(255 * clamp(3 * warmth - colour, 0, 1));
             });

}  // namespace

void save_picture(const std::filesystem::path& path, const ferry::SharedTensor<float>& grid) {
  if (grid.size() == 0)
    throw ferry::Error(ferry::ErrorCode::kInvalidShape, "an empty grid has no picture");
  const std::int64_t step = (std::max(grid.shape()[0], grid.shape()[1]) - 1) / kMostPixels + 1;
  const auto height = static_cast<int>((grid.shape()[0] - 1) / step + 1);
  const auto width = static_cast<int>((grid.shape()[1] - 1) / step + 1);
  const ferry::SharedTensor<float> low({});
  const ferry::SharedTensor<float> high({});
  const ferry::SharedTensor<std::uint8_t> pixels({height, width, 3});
  ferry::parallel_reduce(ferry::host(), grid.shape(), find_ends, grid, low, high);
  ferry::parallel_for(ferry::host(), pixels.shape(), paint, grid, low, high, step, pixels);

  std::ofstream file(path, std::ios::binary);
  const auto append = [](void* out, void* bytes, int size) {
    static_cast<std::ofstream*>(out)->write(static_cast<const char*>(bytes), size);
  };
  const auto in = pixels.read(ferry::host());
  if (!stbi_write_png_to_func(append, &file, width, height, 3, in.data(), 3 * width) ||
      !file.flush()) {
    throw ferry::Error(ferry::ErrorCode::kIo, "cannot write " + path.string() + ": " +
                                                  std::generic_category().message(errno));
  }
}

}  // namespace heat
