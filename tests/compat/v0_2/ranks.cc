// A user's program for three MPI ranks, as release 0.2 describes them. Its arguments are devices.
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "checks.h"
#include "ferry/ferry.h"
#include "ferry/interop/files.h"
#include "ferry/kernels/kernels.h"
#include "ferry/mpi/mpi.h"

namespace {

namespace mpi = ferry::mpi;
using ferry::ErrorCode;
using mpi::Layout;
using Floats = std::vector<float>;

/// `ends` has the begin and the end of each interval in turn.
bool is(const std::vector<ferry::Interval>& intervals, const std::vector<std::int64_t>& ends) {
  std::vector<std::int64_t> found;
  for (const auto [begin, end] : intervals) found.insert(found.end(), {begin, end});
  return found == ends;
}

void describe_layouts(const mpi::Communicator& ranks) {
  const std::int64_t me = ranks.rank();
  const ferry::Shape shape{6, 9};
  const Layout rows = Layout::blocks(ranks, shape), columns = Layout::blocks(ranks, shape, {1, 3});
  expect(rows.shape() == shape && is(rows.box(), {2 * me, 2 * me + 2, 0, 9}));
  expect(is(columns.box(2), {0, 6, 6, 9}) && is(columns.indices(1), {3 * me, 3 * me + 3}));
  expect(is(rows.grown(1).box(0), {0, 3, 0, 9}) && is(columns.grown({0, 2}).box(1), {0, 6, 1, 8}));
  const std::vector<std::int64_t> halo{2, 0};
  expect(is(rows.grown(halo, mpi::Corners::kIncluded).box(1), {0, 6, 0, 9}));
  expect(is(rows.within({{1, 5}, {1, 8}}).box(2), {4, 5, 1, 8}));
  expect(is(rows.locate({{2 * me + 1, 2 * me + 2}, {4, 5}}), {1, 2, 4, 5}));
  expect(is(Layout::block_cyclic(ranks, shape, {1, 3}, {6, 2}).indices(1, 1), {2, 4, 8, 9}));
  expect(is(Layout::replicated(ranks, shape).box(), {0, 6, 0, 9}));
  expect_error(ErrorCode::kInvalidArgument, [&] { return Layout::on_rank(ranks, shape, 3); });
}

FERRY_KERNEL(number, (Out(float, 2, x), Value(int, first)), (i, j),
             { x(i, j) = float(first + i * x.extent(1) + j); });
FERRY_KERNEL(negate, (InOut(float, 2, x)), (i, j), { x(i, j) = -x(i, j); });

/// A 3 x 3 matrix that holds 0 to 8, of which each rank has written one row.
mpi::Tensor<float> counting(const ferry::Stream& s, const mpi::Communicator& ranks) {
  mpi::Tensor<float> a(ranks, {3, 3}, "a");
  const ferry::TensorView<float> row = a.write_only(s, Layout::blocks(ranks, a.shape()));
  ferry::parallel_for(s, row.shape(), number, row, 3 * ranks.rank());
  return a;
}

void share_a_tensor(const ferry::Stream& s) {
  const mpi::Communicator ranks;
  const int me = ranks.rank();
  const mpi::Tensor<float> a = counting(s, ranks);
  expect(a.name() == "a" && a.dtype() == ferry::DType::kFloat32 && a.communicator().size() == 3);
  const Layout rows = Layout::blocks(ranks, a.shape());
  const Layout columns = Layout::blocks(ranks, a.shape(), {1, 3});
  const auto first = static_cast<float>(me);
  expect(values(a.read(s, columns)) == Floats{first, first + 3, first + 6});
  const mpi::Traffic traffic = ranks.traffic();
  expect(traffic.bytes_sent == 8 && traffic.bytes_received == 8);
  expect(traffic.messages_sent >= 2 && traffic.messages_received >= 2);

  const Layout middle = columns.within({{1, 2}});
  const ferry::TensorView<float> cell = a.read_write(s, middle);
  ferry::parallel_for(s, cell.shape(), negate, cell);
  const Floats all{0, 1, 2, -3, -4, -5, 6, 7, 8};
  expect(values(a.read(s, rows.grown(1, mpi::Corners::kLeftOut))) ==
         Floats(all.begin() + (me == 2 ? 3 : 0), all.end() - (me == 0 ? 3 : 0)));
  a.forget_copies(s);
  expect(values(a.read(s, Layout::replicated(ranks, a.shape()))) == all);
  expect(values(a.read(s, Layout::on_rank(ranks, a.shape(), 1))) == (me == 1 ? all : Floats{}));
  const std::vector<mpi::Box> boxes{{{2, 3}}, {{0, 0}}, {{0, 2}, {2, 3}}};
  expect(values(a.read(s, Layout::boxes(ranks, a.shape(), boxes))) ==
         std::vector<Floats>{{6, 7, 8}, {}, {2, -5}}[me]);
  ranks.synchronize();
}

void share_any_type(const ferry::Stream& s, const mpi::Communicator& ranks) {
  const mpi::AnyTensor a(ranks, ferry::DType::kInt32, {6});
  const Layout dealt = Layout::block_cyclic(ranks, a.shape(), {3}, {1});
  const Layout everywhere = Layout::replicated(ranks, a.shape());
  expect_error(ErrorCode::kUninitialized, [&] { return a.read(s, dealt); });
  expect_error(ErrorCode::kInvalidArgument, [&] { return a.write_only(s, everywhere); });
  expect_error(ErrorCode::kInvalidShape, [&] { return a.read(s, Layout::blocks(ranks, {7})); });
  expect_error(ErrorCode::kInvalidArgument, [&] { return a.as<float>(); });

  a.write_only(s, dealt).copy_from(s, tensor<int>({2}, {ranks.rank(), 10 + ranks.rank()}));
  const ferry::AnyView pair = a.read_write(s, Layout::blocks(ranks, a.shape()));
  pair.slice(0, 1).copy_from(s, pair.slice(1, 2));
  expect(values<int>(a.as<int>().read(s, everywhere)) == std::vector{1, 1, 10, 10, 12, 12});
}

void use_collectives(const ferry::Stream& s, const mpi::Communicator& ranks) {
  const auto mine = static_cast<float>(ranks.rank() + 2);
  const auto x = tensor({2, 4}, Floats(8, mine));
  const auto column = [&](int j) { return x.block({{0, 2}, {j, j + 1}}); };
  mpi::all_reduce(s, ranks, column(0));
  mpi::all_reduce(s, ranks, column(1), mpi::Reduction::kProduct);
  mpi::all_reduce(s, ranks, column(2), mpi::Reduction::kMinimum);
  mpi::all_reduce(s, ranks, column(3), mpi::Reduction::kMaximum);
  expect(values(x) == Floats{9, 24, 2, 4, 9, 24, 2, 4});

  const auto part = tensor({1}, {mine});
  const ferry::SharedTensor<float> all({3});
  mpi::all_gather(s, ranks, part, all);
  expect(values(all) == Floats{2, 3, 4});
  mpi::reduce_scatter(s, ranks, all, part, mpi::Reduction::kSum);
  expect(values(part) == Floats{3 * mine});
  mpi::broadcast(s, ranks, part, 2);
  expect(values(part) == Floats{12});
}

void use_files(const ferry::Stream& s, const mpi::Communicator& ranks) {
  const auto process = tensor<int>({}, {getpid()});
  mpi::broadcast(ferry::host(), ranks, process, 0);
  const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                     ("ranks" + std::to_string(values<int>(process)[0]) + ".npy");
  mpi::save_npy(path, counting(s, ranks));
  const Floats all{0, 1, 2, 3, 4, 5, 6, 7, 8};
  expect(values(ferry::load_npy(path)) == all);

  const auto columns = [&](const ferry::Shape& shape) {
    return Layout::blocks(ranks, shape, {1, 3});
  };
  for (const mpi::AnyTensor& a : {mpi::load_npy(ranks, path), mpi::load_npy(ranks, path, columns)})
    expect(values(a.read(s, Layout::replicated(ranks, a.shape()))) == all);
  ranks.synchronize();
  if (ranks.rank() == 0) std::filesystem::remove(path);
  ranks.synchronize();
  expect_error(ErrorCode::kIo, [&] { return mpi::load_npy(ranks, path); });
}

}  // namespace

int main(int argc, char** argv) {
  const mpi::Communicator ranks, alone(MPI_COMM_SELF);
  if (argc < 2 || ranks.size() != 3) return 2;
  expect(alone.size() == 1 && alone.rank() == 0 && ranks.local_rank() <= ranks.rank());
  describe_layouts(ranks);
  for (int i = 1; i < argc; ++i) {
    const ferry::Stream s = ferry::open(argv[i]).new_stream();
    share_a_tensor(s);
    share_any_type(s, ranks);
    use_collectives(s, ranks);
    use_files(s, ranks);
  }
  std::cout << failures << " failures\n";
  return failures == 0 ? 0 : 1;
}
