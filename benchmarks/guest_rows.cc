#include <unistd.h>

#include <barrier>
#include <filesystem>
#include <iostream>
#include <thread>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/rows.h"

namespace compare {
namespace {

double first_kernel_of_a_child(const ferry::Device& device, const std::string& cache) {
  const std::string command = "FERRY_KERNEL_CACHE='" + cache + "' /proc/" +
                              std::to_string(getpid()) + "/exe --first-kernel --device " +
                              device.name();
  const std::string seconds = output_of(command);
  if (seconds.empty()) throw std::runtime_error("no result from " + command);
  return std::stod(seconds);
}

void cache_row(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "compile/disk_cache", device)) return;
  const auto folder =
      std::filesystem::temp_directory_path() / ("ferry-" + std::to_string(getpid()));
  table.measure(
      {"compile/disk_cache", "compiling with NVRTC", Target::at_least(10), 3},
      [&] { return first_kernel_of_a_child(device, folder); },
      [&] { return first_kernel_of_a_child(device, "off"); });
  std::filesystem::remove_all(folder);
}

void threads_row(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "launch/four_threads", device)) return;
  constexpr int kThreads = 4;
  constexpr int kLaunches = 2000;
  struct Lane {
    ferry::Stream stream;
    ferry::SharedTensor<float> x, y;
    CUstream_st* bare_stream;
    Address bare_x, bare_y;
  };

  const ferry::Kernel add = device.compile(kAddSource).kernel("add");
  BareCuda bare(device);
  CUfunc_st* const bare_add = bare.kernel(kAddSource, "add");
  std::vector<Lane> lanes;
  lanes.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    lanes.push_back({device.new_stream(), ones(256), ones(256), bare.stream(), bare.memory(1024),
                     bare.memory(1024)});
  }
  const auto sampler = [&](bool needs_context, auto step) {
    return [&, needs_context, step] {
      std::barrier start(kThreads + 1);
      std::vector<std::jthread> threads;
      threads.reserve(kThreads);
      for (const Lane& lane : lanes) {
        threads.emplace_back([&] {
          std::optional<ferry::cuda::ContextGuard> current;
          if (needs_context) current.emplace(ferry::cuda::Context(device));
          start.arrive_and_wait();
          for (int i = 0; i < kLaunches; ++i) step(lane);
        });
      }
      start.arrive_and_wait();
      const double seconds = time_each(1, [&] {
        threads.clear();
        ok(bare->cuCtxSynchronize());
      });
      return seconds / (kThreads * kLaunches);
    };
  };
  const auto ours = [&](const Lane& lane) {
    ferry::launch(lane.stream, add, {1, 256}, ferry::read(lane.x), ferry::read_write(lane.y));
  };
  const auto theirs = [&](const Lane& lane) {
    bare.launch(bare_add, 1, 256, lane.bare_stream, lane.bare_x, lane.bare_y);
  };
  table.measure({"launch/four_threads", "cuLaunchKernel", Target::at_least(0.9), 21},
                sampler(false, ours), sampler(true, theirs));
}

}  // namespace

int time_first_kernel(const ferry::Device& device) {
  const auto x = ones(256);
  const auto y = ones(256);
  // Both sides would pay the same for the context and the tensors.
  x.prefetch(device);
  y.prefetch(device);
  device.synchronize();
  std::cout << time_each(1, [&] {
    ferry::launch(device, device.compile(kAddSource).kernel("add"), {1, 256}, ferry::read(x),
                  ferry::read_write(y));
    device.synchronize();
  }) << '\n';
  return 0;
}

void guest_rows(Table& table, const ferry::Device& device) {
  cache_row(table, device);
  threads_row(table, device);
}

}  // namespace compare
