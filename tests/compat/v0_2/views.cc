// A user's program with views, as release 0.2 describes them. Its arguments are devices.
#include <algorithm>
#include <array>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "checks.h"
#include "ferry/ferry.h"
#include "ferry/interop/dlpack.h"
#include "ferry/interop/eigen.h"

namespace {

using ferry::ErrorCode;
using Tensor = ferry::SharedTensor<float>;
using View = ferry::TensorView<float>;
using Floats = std::vector<float>;

/// Holds 0, 1, 2 and so on.
Tensor counting(const ferry::Shape& shape) {
  const Tensor x(shape, "counting");
  const auto out = x.write_only(ferry::host());
  std::iota(out.span().begin(), out.span().end(), 0.0F);
  return x;
}

/// Those of a matrix, row after row.
Floats values(const View& matrix) {
  const ferry::Access<const float> in = matrix.read(ferry::host());
  Floats all;
  for (std::int64_t i = 0; i < matrix.shape()[0]; ++i) {
    for (std::int64_t j = 0; j < matrix.shape()[1]; ++j)
      all.push_back(in.data()[i * in.stride(0) + j * in.stride(1)]);
  }
  return all;
}

void make_views() {
  const Tensor a = counting({3, 4});
  const View whole = a, tile = a.block({{1, 3}, {1, 3}});
  expect(tile.shape() == ferry::Shape{2, 2} && tile.size() == 4 && tile.size_bytes() == 16);
  expect(tile.dtype() == ferry::DType::kFloat32 && tile.name() == "counting");
  expect(values(tile) == Floats{5, 6, 9, 10} && values(tile.slice(1, 2)) == Floats{9, 10});
  expect(values(tile.permute({1, 0})) == Floats{5, 9, 6, 10});
  expect(values(tile.block({{0, 2}, {1, 2}})) == Floats{6, 10});
  expect(values(a.permute({1, 0}).slice(3, 4)) == Floats{3, 7, 11});
  expect(values(a.reshaped({6, 2}).block({{4, 5}})) == Floats{8, 9});
  expect(values(whole.reshaped({2, 6}).block({{0, 2}, {5, 6}})) == Floats{5, 11});

  const std::vector<ferry::Interval> box{{1, 3}, {1, 3}};
  const std::array<std::int64_t, 2> axes{1, 0};
  expect(box[0].begin == 1 && box[0].end == 3);
  expect(a.block(box).aliases(tile) && whole.block(box).aliases(tile) && whole.aliases(a));
  expect(a.permute(axes).aliases(whole.permute(axes)) && !a.permute(axes).aliases(a));
  expect(tile.overlaps(a.slice(2, 3)) && !tile.overlaps(a.block({{0, 3}, {0, 1}})));
  expect(a.is_dense() && whole.slice(1, 2).is_dense() && !tile.is_dense());
  expect(Tensor::from_dense(whole.slice(1, 2)).aliases(a.slice(1, 2)));
  expect(View().shape() == ferry::Shape{0} && ferry::AnyView().size() == 0);

  const ferry::AnyTensor any = a;
  const ferry::AnyView any_tile = any.block({{1, 3}, {1, 3}}), erased = tile;
  expect(any_tile.as<float>().aliases(erased) && any.permute({1, 0}).shape()[0] == 4);
  expect(ferry::AnyTensor::from_dense(whole).reshaped({12}).aliases(a));

  expect_error(ErrorCode::kInvalidShape, [&] { return a.block({{0, 4}}); });
  expect_error(ErrorCode::kInvalidShape, [&] { return a.permute({0, 0}); });
  expect_error(ErrorCode::kInvalidShape, [&] { return tile.reshaped({4}); });
  expect_error(ErrorCode::kInvalidShape, [&] { return Tensor::from_dense(tile); });
  expect_error(ErrorCode::kInvalidArgument, [&] { return any_tile.as<int>(); });
  const auto in = tile.read(ferry::host());
  expect_error(ErrorCode::kInvalidArgument, [&] { return in.span(); });
  expect_error(ErrorCode::kInvalidShape, [&] { return in.stride(2); });
}

void open_accesses() {
  const Tensor a = counting({2, 4});
  const View left = a.block({{0, 2}, {0, 2}}), right = a.block({{0, 2}, {2, 4}});
  {
    const auto [in, out] =
        ferry::acquire(ferry::host(), ferry::read(left), ferry::read_write(right));
    out.data()[out.stride(0)] += in.data()[in.stride(0) + in.stride(1)];
    expect_error(ErrorCode::kAccessConflict, [&] { return a.read(ferry::host()); });
  }
  expect(values(right) == Floats{2, 3, 11, 7});

  const std::vector<ferry::AnyRequest> requests{ferry::read(left), ferry::write_only(right)};
  expect(requests[0].view().aliases(left) && requests[1].writes());
  expect_error(ErrorCode::kInvalidShape, [&] { return requests[0].tensor(); });
  expect(ferry::acquire_all(ferry::host(), std::span(requests).first(1))[0].stride(1) == 1);

  // Once the guard is detached, this thread waits for it as for another thread's.
  ferry::Access<float> cell = a.block({{0, 1}, {0, 1}}).write_only(ferry::host());
  cell.detach();
  const std::jthread writer([cell = std::move(cell)]() mutable {
    cell.attach();
    *cell.data() = 42;
    cell.release();
  });
  expect(values(left) == Floats{42, 1, 4, 5});
}

void move_views(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  const Tensor a = counting({3, 4}), b({2, 2});
  const View tile = a.block({{1, 3}, {1, 3}});
  tile.prefetch(s);
  expect(tile.is_current(device) && tile.read(s).size() == 4);
  b.copy_from(s, tile.permute({1, 0}));
  expect(values(b) == Floats{5, 9, 6, 10});
  expect(std::ranges::count(b.devices(), device) == 1);

  a.block({{0, 3}, {1, 4}}).copy_from(s, a.block({{0, 3}, {0, 3}}));
  ferry::when_done(s).get();
  if (!device.is_host()) tile.drop(device);
  expect(values(a) == Floats{0, 0, 1, 2, 4, 4, 5, 6, 8, 8, 9, 10});
  expect_error(ErrorCode::kInvalidShape, [&] { b.copy_from(s, a); });

  tile.discard();
  expect_error(ErrorCode::kUninitialized, [&] { return values(tile); });
  expect(values(a.block({{0, 3}, {3, 4}})) == Floats{2, 6, 10});
}

void move_only_the_box(bool pitched) {
  const ferry::Device device = ferry::sim::new_device({.pitched = pitched});
  const Tensor a = counting({64, 64});
  const View column = a.block({{0, 64}, {7, 8}});
  column.prefetch(device);
  device.synchronize();
  expect(device.stats().bytes_in == column.size_bytes() && !a.is_current(device));
}

void wrap_own_memory(const ferry::Device& device) {
  Floats mine{-1, -1, -1, -1, -1, -1};
  const std::array<std::int64_t, 2> strides{1, 3};
  const ferry::AnyView corners = ferry::wrap_strided(
      ferry::host(), {.data = mine.data(), .dtype = ferry::DType::kFloat32, .shape = {2, 2}},
      strides);
  corners.copy_from(device, counting({2, 2}));
  corners.write_back();
  expect(mine == Floats{0, 2, -1, 1, 3, -1} && !corners.is_read_only());

  const Floats fixed{7, 8}, other{1, 2};
  const Tensor pinned = ferry::borrow(std::span(fixed), ferry::Pinning::kAllowed);
  const Tensor unpinned = ferry::borrow(std::span(other), ferry::Pinning::kNever);
  const ferry::AnyTensor last =
      ferry::wrap_memory(ferry::host(), {.data = &fixed[1],
                                         .dtype = ferry::DType::kFloat32,
                                         .shape = {1},
                                         .read_only = true,
                                         .pinnable = std::as_bytes(std::span(fixed))});
  const Tensor all({5});
  all.slice(0, 2).copy_from(device, pinned);
  all.slice(2, 4).copy_from(device, unpinned);
  all.slice(4, 5).copy_from(device, last);
  expect(values(all.reshaped({1, 5})) == Floats{7, 8, 1, 2, 8});
  expect(pinned.is_read_only() && last.overlaps(pinned));
}

void launch_on_a_view(const ferry::Device& device) {
  const bool is_cuda = device.hardware().backend == "cuda";
  if (!is_cuda && device.hardware().backend != "opencl") return;
  const char* const source =
      is_cuda ? R"(__global__ void negate(float* x, long down, long across) {
                     x[blockIdx.x * down + blockIdx.y * across] *= -1;
                   })"
              : R"(__kernel void negate(__global float* x, long down, long across) {
                     x[get_group_id(0) * down + get_group_id(1) * across] *= -1;
                   })";
  const ferry::Kernel negate = device.compile(source).kernel("negate");
  const Tensor a = counting({2, 3});
  ferry::launch(device, negate, {{2, 2}, 1},
                ferry::read_write(a.block({{0, 2}, {1, 3}})).with_strides());
  expect(values(a) == Floats{0, -1, -2, 3, -4, -5});
  if (!is_cuda) expect(ferry::opencl::largest_block(negate) >= 1);
}

void share_with_dlpack() {
  const Tensor a = counting({3, 4});
  const ferry::AnyView tile = a.block({{1, 3}, {1, 3}}).permute({1, 0});
  const auto exported = [&] { return ferry::to_dlpack(ferry::host(), ferry::read(tile)); };
  const Floats wanted{5, 9, 6, 10};
  expect(values(ferry::view_from_dlpack(exported()).as<float>()) == wanted);
  expect(values(ferry::view_from_dlpack(ferry::to_legacy(exported())).as<float>()) == wanted);
  expect(values(ferry::from_dlpack(exported(), {.allow_copy = true}).as<float>()) == wanted);
}

void share_with_eigen() {
  const Tensor a = counting({3, 4});
  const View tile = a.block({{1, 3}, {1, 3}}), column = a.block({{0, 3}, {3, 4}});
  {
    const auto [in, out] =
        ferry::acquire(ferry::host(), ferry::read(tile), ferry::read_write(column));
    const ferry::eigen::StridedMatrixMap<const float> matrix = ferry::eigen::matrix(in, tile);
    ferry::eigen::StridedVectorMap<float> vector = ferry::eigen::vector(out, column);
    vector(2) = vector(1) + matrix(1, 0);
  }
  expect(values(column) == Floats{3, 7, 16});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  make_views();
  open_accesses();
  move_only_the_box(true);
  move_only_the_box(false);
  share_with_dlpack();
  share_with_eigen();
  for (int i = 1; i < argc; ++i) {
    const ferry::Device device = ferry::open(argv[i]);
    move_views(device);
    wrap_own_memory(device);
    launch_on_a_view(device);
  }
  std::cout << failures << " failures\n";
  return failures == 0 ? 0 : 1;
}
