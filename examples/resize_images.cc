// Fits images into a square with NVIDIA's NPP library. It shows `co_await` on Ferry's streams: each
// image has a coroutine, and no thread waits for the GPU.
#include <algorithm>
#include <fstream>
#include <iostream>

#include "ferry/ferry.h"
#include "ferry/interop/npp.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] = R"(usage: resize_images [--images 16] [--size 224] [--output DIR]

Generates images of several shapes, fits each into a square on the GPU, and prints its mean
brightness. With --output it also saves them as PPM files.
)";

using Image = ferry::SharedTensor<std::uint8_t>;

/// A coroutine that starts at once and gives its result through a future.
struct Task {
  struct promise_type {
    Task get_return_object() { return {promise.get_future()}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(double value) { promise.set_value(value); }
    void unhandled_exception() { promise.set_exception(std::current_exception()); }

    std::promise<double> promise;
  };

  std::future<double> result;
};

Image generate(std::int64_t index) {
  const std::int64_t width = 640 + 80 * (index % 9);
  Image image({720, width, 3}, "image " + std::to_string(index));
  const auto pixels = image.write_only(ferry::host());
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    const std::size_t shades[] = {i / 3 % width * 255 / width, i / 3 / width * 255 / 720, 128};
    pixels.data()[i] = static_cast<std::uint8_t>(shades[i % 3]);
  }
  return image;
}

void save(std::span<const std::uint8_t> pixels, std::int64_t size, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file << "P6 " << size << ' ' << size << " 255\n";
  file.write(reinterpret_cast<const char*>(pixels.data()), std::ssize(pixels));
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine outlives its arguments
Task fit(Image image, std::int64_t size, std::string path) {
  const std::int64_t longest = std::max(image.shape()[0], image.shape()[1]);
  const std::int64_t height = std::max<std::int64_t>(1, image.shape()[0] * size / longest);
  const std::int64_t width = std::max<std::int64_t>(1, image.shape()[1] * size / longest);
  const Image resized(ferry::Shape{height, width, 3});
  const Image square(ferry::Shape{size, size, 3});

  const ferry::cuda::PooledStream stream(ferry::cuda::shared());
  ferry::npp::resize(stream, image, resized);
  ferry::npp::add_border(stream, resized, square, (size - height) / 2, (size - width) / 2);
  square.prefetch(ferry::host());
  co_await stream;

  const auto pixels = square.read(ferry::host());
  if (!path.empty()) save(pixels.span(), size, path);
  double sum = 0;
  for (const std::uint8_t value : pixels.span()) sum += value;
  co_return sum / pixels.size();
}

int run(const cli::Flags& flags) {
  std::vector<Task> tasks;
  const std::int64_t size = flags.positive("size", 224);
  if (flags.has("output")) std::filesystem::create_directories(flags.path("output"));
  for (std::int64_t i = 0; i < flags.positive("images", 16); ++i) {
    const std::string name = std::to_string(i) + ".ppm";
    tasks.push_back(fit(generate(i), size, flags.has("output") ? flags.path("output") / name : ""));
  }
  for (const Task& task : tasks) task.result.wait();
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const double mean = tasks[i].result.get();
    std::cout << "image " << i << ": mean " << mean << '\n';
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, {"images", "size", "output"}}, run);
}
