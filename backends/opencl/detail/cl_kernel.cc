#include "ferry/backends/opencl/detail/cl_kernel.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "ferry/backends/opencl/detail/queue.h"

namespace ferry::opencl::detail {
namespace {

using ferry::detail::Number;

/// A driver gives a typedef's name and not what it stands for, so only these can be told. `half` is
/// left out because the host holds one in an integer.
Number number_named(std::string_view type) {
  constexpr std::array<std::string_view, 8> kIntegers{"char", "uchar", "short", "ushort",
                                                      "int",  "uint",  "long",  "ulong"};
  if (type == "float" || type == "double") return Number::kFloatingPoint;
  return std::ranges::count(kIntegers, type) != 0 ? Number::kInteger : Number::kUnknown;
}

}  // namespace

ClKernel::ClKernel(const Recipe& recipe, Owned<_cl_kernel> handle, std::string name)
    : recipe_(recipe),
      name_(std::move(name)),
      plain_(std::move(handle)),
      spaces_(query<unsigned>(cl().clGetKernelInfo, plain_.get(), kArgumentCount)),
      most_threads_(query<std::size_t>(cl().clGetKernelWorkGroupInfo, plain_.get(), recipe.device,
                                       kLargestGroup)),
      most_shared_(query<std::uint64_t>(cl().clGetDeviceInfo, recipe.device, kLocalMemorySize)) {
  for (unsigned i = 0; i < spaces_.size(); ++i) {
    spaces_[i] = query<int>(cl().clGetKernelArgInfo, plain_.get(), i, kArgumentSpace);
  }
  takes_shared_memory_ = !spaces_.empty() && spaces_.back() == kSpaceLocal;
  if (takes_shared_memory_) spaces_.pop_back();
  for (unsigned i = 0; i < spaces_.size(); ++i) {
    numbers_.push_back(
        number_named(query<std::string>(cl().clGetKernelArgInfo, plain_.get(), i, kArgumentType)));
  }
}

void ClKernel::launch(IStream& stream, const LaunchConfig& config,
                      std::span<const KernelArgument> arguments) {
  check_launch(config, arguments);
  const bool shifted = std::ranges::any_of(arguments, &KernelArgument::offset);
  const std::lock_guard lock(mutex_);
  _cl_kernel* const kernel = shifted ? with_offsets() : plain_.get();
  if (takes_shared_memory_) {
    set(kernel, arguments.size(), std::max<std::size_t>(config.shared_bytes, 1), nullptr);
  }
  std::size_t next_offset = arguments.size() + takes_shared_memory_;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const KernelArgument& argument = arguments[i];
    if (argument.is_tensor) {
      _cl_mem* const buffer =
          argument.memory ? boost::any_cast<const Memory&>(*argument.memory).native() : nullptr;
      set(kernel, i, sizeof(void*), static_cast<const void*>(&buffer));
    } else {
      set(kernel, i, argument.size, argument.value);
    }
    const std::uint64_t offset = argument.offset;
    if (shifted && takes_buffer(i)) set(kernel, next_offset++, sizeof offset, &offset);
  }

  const auto extents = [](const Dim3& size) {
    return std::array{static_cast<std::size_t>(size.x), static_cast<std::size_t>(size.y),
                      static_cast<std::size_t>(size.z)};
  };
  const auto local = extents(config.block);
  auto global = extents(config.grid);
  for (std::size_t i = 0; i < 3; ++i) {
    if (__builtin_mul_overflow(global[i], local[i], &global[i])) refuse("the grid is too large");
  }
  const unsigned rank = global[2] > 1 ? 3 : global[1] > 1 ? 2 : 1;
  const int status = cl().clEnqueueNDRangeKernel(Queue::handle_of(stream), kernel, rank, nullptr,
                                                 global.data(), local.data(), 0, nullptr, nullptr);
  if (status == 0) return static_cast<Queue&>(stream).note_launch();
  const Error error = error_from(status, "clEnqueueNDRangeKernel");
  if (status <= kInvalidArgumentValue) refuse(error.what());
  throw Error(error.code(), "'" + name_ + "': " + error.what());
}

void ClKernel::check_launch(const LaunchConfig& config,
                            std::span<const KernelArgument> arguments) const {
  if (arguments.size() != spaces_.size()) {
    refuse("it takes " + std::to_string(spaces_.size()) + " arguments, not " +
           std::to_string(arguments.size()));
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (spaces_[i] == kSpaceLocal) refuse("only its last parameter can be in local memory");
    // A driver would take any other bytes for a buffer's handle, and follow them.
    if (arguments[i].is_tensor != takes_buffer(i)) {
      refuse("argument " + std::to_string(i + 1) + (takes_buffer(i) ? " must" : " cannot") +
             " be a tensor");
    }
  }
  const Dim3& block = config.block;
  if (static_cast<double>(block.x) * block.y * block.z > most_threads_) {
    refuse("the block is too large; the most is " + std::to_string(most_threads_) + " threads");
  }
  if (config.shared_bytes > (takes_shared_memory_ ? most_shared_ : 0)) {
    refuse("shared memory needs a last parameter in local memory, and at most " +
           std::to_string(most_shared_) + " bytes");
  }
}

_cl_kernel* ClKernel::with_offsets() {
  if (shifted_) return shifted_.get();
  std::ostringstream parameters;
  std::ostringstream offsets;
  std::ostringstream call;
  for (std::size_t i = 0; i < spaces_.size() + takes_shared_memory_; ++i) {
    const char* const comma = i == 0 ? "" : ", ";
    const std::string name = "ferry_" + std::to_string(i);
    if (i == spaces_.size()) {
      parameters << comma << "__local long16* " << name;
      call << comma << "(__local void*)" << name;
    } else if (takes_buffer(i)) {
      const char* const space = spaces_[i] == kSpaceGlobal ? "__global" : "__constant";
      parameters << comma << space << " char* " << name;
      offsets << ", ulong " << name << "_offset";
      call << comma << '(' << space << " void*)(" << name << " + " << name << "_offset)";
    } else {
      parameters << comma
                 << query<std::string>(cl().clGetKernelArgInfo, plain_.get(), i, kArgumentType)
                 << ' ' << name;
      call << comma << name;
    }
  }
  const Owned<_cl_program> program =
      recipe_.build("__kernel void ferry_with_offsets(" + parameters.str() + offsets.str() +
                    ") { " + name_ + '(' + call.str() + "); }");
  shifted_.reset(
      create("clCreateKernel", cl().clCreateKernel, program.get(), "ferry_with_offsets"));
  return shifted_.get();
}

void ClKernel::set(_cl_kernel* kernel, std::size_t index, std::size_t size,
                   const void* value) const {
  const int status = cl().clSetKernelArg(kernel, index, size, value);
  if (status == 0) return;
  const std::string which = "argument " + std::to_string(index + 1);
  refuse(status == kInvalidArgumentSize ? which + " cannot have " + std::to_string(size) + " bytes"
                                        : error_from(status, which.c_str()).what());
}

void ClKernel::refuse(const std::string& why) const {
  throw Error(ErrorCode::kInvalidArgument, "cannot launch '" + name_ + "': " + why);
}

}  // namespace ferry::opencl::detail
