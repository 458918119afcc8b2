// Clusters the rows of a matrix with k-means, on any device. It shows an algorithm with one
// portable kernel and a tuned kernel for CUDA, whose data may be larger than the device's memory
// budget.
#include <chrono>
#include <iomanip>
#include <iostream>
#include <vector>

#include "examples/kmeans/kmeans.h"
#include "examples/kmeans/placed_points.h"
#include "ferry/interop/files.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] =
    R"(usage: kmeans [--input X.npy] [--k 10] [--device auto] [--budget BYTES] [--max-iterations 10000]
              [--save-labels L.npy] [--save-centres C.npy]

Runs Lloyd's algorithm from the first k rows until no label changes. X.npy is a 2-D real array
with a point in each row; without it, the points are generated. BYTES, such as 256M, limits the
memory used on the device.

The points may have any offset and scale: they are moved to the origin before they become float32.
Results are in the coordinates of X.npy. L.npy gets each row's cluster, from 0, as int32. C.npy gets
a centre in each row, as float64, or as long double if X.npy has more digits than float64 holds.
)";

void print_sizes(const kmeans::Clustering& clustering, std::int64_t k) {
  std::vector<std::int64_t> sizes(k);
  const auto labels = clustering.labels().read(ferry::host());
  for (const std::int32_t label : labels.span()) ++sizes[label];
  std::cout << "cluster sizes:";
  for (const std::int64_t size : sizes) std::cout << ' ' << size;
  std::cout << '\n';
}

int run(const cli::Flags& flags) {
  const std::int64_t k = flags.positive("k", 10);
  const std::int64_t most_iterations = flags.positive("max-iterations", 10000);
  flags.check_folder("save-labels");
  flags.check_folder("save-centres");
  const ferry::Device device = flags.device();
  const kmeans::PlacedPoints placed =
      flags.has("input")
          ? kmeans::load_placed(flags.path("input"))
          : kmeans::PlacedPoints{kmeans::generate(100000, 32, std::min<std::int64_t>(k, 100000))};
  kmeans::Clustering clustering(device, placed.points, k);
  std::cout << "device: " << device.name() << " (" << device.hardware().name << ")\n"
            << "points: " << placed.points.shape() << '\n';

  const auto start = std::chrono::steady_clock::now();
  std::int64_t iterations = 0;
  std::int64_t changed = 1;
  for (; changed != 0 && iterations < most_iterations; ++iterations) changed = clustering.iterate();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  const long double inertia = placed.restore_inertia(clustering.inertia());
  std::cout << "iterations: " << iterations << '\n'
            << "inertia: " << std::setprecision(10) << inertia << '\n';
  print_sizes(clustering, k);
  std::cout << "bytes to device: " << device.stats().bytes_in << '\n'
            << "bytes from device: " << device.stats().bytes_out << '\n'
            << "peak bytes: " << device.stats().peak_bytes << '\n'
            << "time: " << std::fixed << std::setprecision(2) << time.count() << " ms\n";
  if (changed != 0) std::cerr << "kmeans: stopped with " << changed << " labels still changing\n";
  // This happens if the distances between groups dwarf their widths: no single origin is then near
  // all the points.
  if (placed.rounding > 1e-4 * inertia) {
    std::cerr
        << "kmeans: float32 is too coarse for these points: rounding moved them by over 1% of "
           "their distance from their centres. Cluster distant groups separately.\n";
  }
  if (flags.has("save-labels")) ferry::save_npy(flags.path("save-labels"), clustering.labels());
  if (flags.has("save-centres"))
    ferry::save_npy(flags.path("save-centres"), placed.restore_centres(clustering.centres()));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(
      argc, argv,
      {kUsage, {"input", "k", "device", "budget", "max-iterations", "save-labels", "save-centres"}},
      run);
}
