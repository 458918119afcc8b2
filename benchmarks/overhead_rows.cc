#include <array>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/rows.h"
#include "ferry/framework/shared_library.h"

namespace compare {
namespace {

// Few enough that the driver's queue never fills, so this times the host and not the card.
constexpr int kLaunches = 256;

void launch_rows(Table& table, const ferry::Device& device) {
  const bool single = on_cuda(table, "launch/two_tensors", device);
  const bool chain = on_cuda(table, "launch/two_stream_chain", device);
  if (!single && !chain) return;
  const auto x = ones(256);
  const auto y = ones(256);
  const ferry::Kernel add = device.compile(kAddSource).kernel("add");
  const std::array streams{device.new_stream(), device.new_stream()};

  BareCuda bare(device);
  CUfunc_st* const bare_add = bare.kernel(kAddSource, "add");
  const Address bare_x = bare.memory(1024);
  const Address bare_y = bare.memory(1024);
  const std::array bare_streams{bare.stream(), bare.stream()};
  const std::array events{bare.event(), bare.event()};

  const auto sampler = [&](auto step) {
    return [&, step] {
      int i = 0;
      const double seconds = time_each(kLaunches, [&] { step(i++ % 2); });
      ok(bare->cuCtxSynchronize());
      return seconds;
    };
  };
  const auto ours = [&](int i) {
    ferry::launch(streams[i], add, {1, 256}, ferry::read(x), ferry::read_write(y));
  };
  const auto theirs = [&](int i) {
    bare.launch(bare_add, 1, 256, bare_streams[i], bare_x, bare_y);
  };

  table.measure({"launch/two_tensors", "cuLaunchKernel", Target::at_most(1.05), 401},
                sampler([&](int) { ours(0); }), sampler([&](int) { theirs(0); }));
  table.measure(
      {"launch/two_stream_chain", "launch, record and wait by hand", Target::at_most(1.15), 401},
      sampler(ours), sampler([&](int i) {
        ok(bare->cuStreamWaitEvent(bare_streams[i], events[1 - i], 0));
        theirs(i);
        ok(bare->cuEventRecord(events[i], bare_streams[i]));
      }));
}

void pool_row(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "pool/4MiB", device)) return;
  constexpr std::size_t kBytes = 4 << 20;
  const ferry::Stream stream = device.new_stream();
  BareCuda bare(device);
  CUstream_st* const bare_stream = bare.stream();
  int (*allocate)(Address*, std::size_t, CUstream_st*) = nullptr;
  int (*free)(Address, CUstream_st*) = nullptr;
  const ferry::SharedLibrary library("the CUDA driver", {"libcuda.so.1"},
                                     ferry::ErrorCode::kNoDevice);
  library.bind(allocate, "cuMemAllocAsync");
  library.bind(free, "cuMemFreeAsync");

  // Ferry's side is a tensor's whole life, since that is how a user reaches the pool.
  const auto ours = [&] {
    const ferry::SharedTensor<std::byte> tensor({kBytes});
    const auto access = tensor.write_only(stream);
    keep(access.data());
  };
  const auto theirs = [&] {
    Address address = 0;
    ok(allocate(&address, kBytes, bare_stream));
    ok(free(address, bare_stream));
  };
  table.measure(
      {"pool/4MiB", "cuMemAllocAsync and cuMemFreeAsync", Target::at_most(1)},
      [&] { return time_each(1000, ours); }, [&] { return time_each(1000, theirs); });
}

}  // namespace

void overhead_rows(Table& table, const ferry::Device& device) {
  launch_rows(table, device);
  pool_row(table, device);
}

}  // namespace compare
