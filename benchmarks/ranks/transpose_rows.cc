// Transposing a matrix whose rows are shared among the ranks.
#include <cstring>

#include "benchmarks/ranks/rows.h"
#include "ferry/backends/native/cpu.h"

namespace compare {

namespace mpi = ferry::mpi;

void transpose_rows(Table& table, const mpi::Communicator& ranks) {
  if (!table.wants("transpose/1GiB")) return;
  const ferry::Device host = ferry::host();
  const std::size_t count = ranks.size(), height = 16384 / count, side = height * count;
  const auto rows = mpi::Layout::blocks(ranks, {side, side});
  const auto columns = mpi::Layout::blocks(ranks, {side, side}, {1, count});
  const mpi::Tensor<float> a = heated(ranks, rows), b(ranks, a.shape());
  const auto by_ferry = [&] {
    // Mark the rows as rewritten. Otherwise this rank would still hold its columns from the last
    // pass, and nothing would be sent.
    static_cast<void>(a.read_write(host, rows));
    const ferry::TensorView<float> own = a.read(host, columns);
    b.write_only(host, rows).copy_from(host, own.permute({1, 0}));
  };
  by_ferry();
  const std::int64_t first = rows.box()[0].begin;
  require_equal(b.read(host, rows), [&](auto i, auto j) { return first_heat(j, first + i); });

  // The baseline gets huge pages and a tiled transposing copy from Ferry, which are hard to beat.
  const std::size_t row = height * sizeof(float), bytes = side * row;
  const ferry::native::FlatBox in(bytes), packed(bytes), arrived(bytes), out(bytes);
  std::memset(in.data(), 1, bytes);
  const auto by_hand = [&] {
    for (std::size_t i = 0; i < height; ++i) {
      for (std::size_t peer = 0; peer < count; ++peer)
        std::memcpy(packed.data() + (peer * height + i) * row, in.data() + (i * count + peer) * row,
                    row);
    }
    const auto each = static_cast<int>(height * height);
    MPI_Alltoall(packed.data(), each, MPI_FLOAT, arrived.data(), each, MPI_FLOAT, MPI_COMM_WORLD);
    ferry::native::copy_pitched(
        arrived.data(), out.data(),
        {0, 0, sizeof(float), {side, row, sizeof(float)}, {height, sizeof(float), count * row}});
  };
  table.measure({"transpose/1GiB", "pack, MPI_Alltoall, unpack", Target::at_most(1.1), 9},
                on_all_ranks(1, by_ferry), on_all_ranks(1, by_hand));
}

}  // namespace compare
