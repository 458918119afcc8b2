#include <array>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/bare_relay.h"
#include "benchmarks/data.h"
#include "benchmarks/devices.h"
#include "benchmarks/rows.h"
#include "ferry/backends/opencl/detail/program.h"

namespace compare {
namespace {

namespace cl = ferry::opencl::detail;

void launch_row(Table& table, const ferry::Device& device) {
  const std::string source = R"(__kernel void add(__global const float* x, __global float* y) {
    y[get_global_id(0)] += x[get_global_id(0)];
  })";
  const auto x = ones(256);
  const auto y = ones(256);
  const ferry::Kernel add = device.compile(source).kernel("add");
  const ferry::Stream stream = device.new_stream();

  const cl::Loader& api = cl::cl();
  const ferry::opencl::Context context(device);
  const auto program = cl::Recipe{context.native(), context.device_id(), source, ""}.build();
  const cl::Owned<_cl_kernel> kernel(
      cl::create("clCreateKernel", api.clCreateKernel, program.get(), "add"), api.clReleaseKernel);
  const cl::Owned<_cl_command_queue> queue(
      cl::create("clCreateCommandQueue", api.clCreateCommandQueue, context.native(),
                 context.device_id(), 0),
      api.clReleaseCommandQueue);
  const auto bare_x = ones(256);
  const auto bare_y = ones(256);
  const auto [in, out] = ferry::acquire(stream, ferry::read(bare_x), ferry::read_write(bare_y));
  const std::array buffers{in.memory<ferry::opencl::Memory>().native(),
                           out.memory<ferry::opencl::Memory>().native()};
  stream.synchronize();

  const auto sampler = [&](_cl_command_queue* on, auto step) {
    return [&, on, step] {
      const double seconds = time_each(256, step);
      cl::check(api.clFinish(on), "clFinish");
      return seconds;
    };
  };
  const auto ours = [&] {
    ferry::launch(stream, add, {1, 256}, ferry::read(x), ferry::read_write(y));
  };
  const auto theirs = [&] {
    const std::size_t size = 256;
    for (unsigned i = 0; i < 2; ++i)
      api.clSetKernelArg(kernel.get(), i, sizeof(void*), static_cast<const void*>(&buffers[i]));
    cl::check(api.clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &size, &size, 0,
                                         nullptr, nullptr),
              "clEnqueueNDRangeKernel");
  };
  // A driver that runs kernels on the CPU, as PoCL does, takes the caller's cores for them. The
  // ratio then says more about the scheduler than about Ferry.
  const bool on_cpu = device.hardware().type == ferry::HardwareType::kCpu;
  table.measure({"opencl/launch", "bare calls on " + device.hardware().name,
                 on_cpu ? Target::none() : Target::at_most(1.1), 201},
                sampler(ferry::opencl::native(stream), ours), sampler(queue.get(), theirs));
}

void route_row(Table& table, const ferry::Device& cuda, const ferry::Device& opencl) {
  const auto x = random_tensor({64 << 20});
  const ferry::Stream from = cuda.new_stream();
  const ferry::Stream to = opencl.new_stream();
  const auto trip = [&] {
    x.read_write(from).release();
    from.synchronize();
    return time_each(1, [&] {
      x.read(to).release();
      to.synchronize();
    });
  };
  const BareRelay by_hand(cuda, opencl, x.size_bytes());
  table.measure(
      {"opencl/from_cuda", "a two-way pipeline by hand, for 256 MiB", Target::at_most(1.1), 11},
      trip, [&] { return by_hand.time_copy(); });
}

}  // namespace

void opencl_rows(Table& table, const ferry::Device& device) {
  if (!table.wants("opencl/launch") && !table.wants("opencl/from_cuda")) return;
  const std::optional<ferry::Device> opencl = opencl_for(device);
  if (!opencl) return table.skip("opencl/launch opencl/from_cuda", "needs an OpenCL device");
  if (table.wants("opencl/launch")) launch_row(table, *opencl);
  if (on_cuda(table, "opencl/from_cuda", device)) route_row(table, device, *opencl);
}

}  // namespace compare
