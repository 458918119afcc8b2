#include "benchmarks/bare_cuda.h"
#include "benchmarks/rows.h"
#include "examples/kmeans/kmeans.h"

namespace compare {

void kmeans_rows(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "kmeans/iteration", device)) return;
  const auto points = kmeans::generate(4 << 20, 64, 10);
  const ferry::Stream stream = device.new_stream();
  kmeans::Clustering clustering(stream, points, 10);

  BareCuda bare(device);
  const Address target = bare.memory(points.size_bytes());
  const auto source = points.read(stream);
  const auto baseline = [&] {
    constexpr int kCopies = 8;
    const double seconds = time_each(1, [&] {
      for (int i = 0; i < kCopies; ++i) {
        ok(bare->cuMemcpyDtoDAsync(target, ferry::cuda::detail::address_of(source.data()),
                                   points.size_bytes(), ferry::cuda::native(stream)));
      }
      stream.synchronize();
    });
    return seconds / kCopies / 2;  // A copy moves each byte twice.
  };
  table.measure(
      {"kmeans/iteration", "one read of 4M x 64 points at copy bandwidth", Target::at_most(2), 21},
      [&] { return time_each(4, [&] { clustering.iterate(); }); }, baseline);
}

}  // namespace compare
