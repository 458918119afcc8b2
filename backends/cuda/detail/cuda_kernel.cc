#include "ferry/backends/cuda/detail/cuda_kernel.h"

#include <boost/container/small_vector.hpp>

#include "ferry/backends/cuda/detail/cuda_stream.h"

namespace ferry::cuda::detail {
namespace {

/// The driver numbers the attributes for x, y and z in a row.
Dim3 limits(int ordinal, int first) {
  return {attribute(ordinal, first), attribute(ordinal, first + 1), attribute(ordinal, first + 2)};
}

bool fits(const Dim3& size, const Dim3& limit) {
  return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

std::string text(const Dim3& size) {
  return std::to_string(size.x) + " x " + std::to_string(size.y) + " x " + std::to_string(size.z);
}

}  // namespace

CudaKernel::CudaKernel(ContextState& context, CUfunc_st* function, std::string name,
                       std::optional<std::size_t> parameter_count,
                       std::optional<std::uint64_t> early_reads)
    : context_(context),
      function_(function),
      name_(std::move(name)),
      early_reads_(early_reads),
      max_grid_(limits(context.ordinal(), kMaxGridDimX)),
      max_block_(limits(context.ordinal(), kMaxBlockDimX)) {
  const Driver& api = driver();
  const auto get = [&](int which) {
    int value = 0;
    context.check(api.cuFuncGetAttribute(&value, which, function), "cuFuncGetAttribute");
    return value;
  };
  max_threads_ = get(kFunctionMaxThreads);
  allowed_shared_ = get(kFunctionDynamicShared);
  max_shared_ = attribute(context.ordinal(), kMaxSharedOptIn) - get(kFunctionStaticShared);
  if (!api.cuFuncGetParamInfo) return;
  parameter_sizes_.emplace();
  std::size_t offset = 0;
  std::size_t size = 0;
  // The driver does not give the number of parameters. Asking for one past the end reveals it, but
  // shows as an error in NVIDIA's tools, so stop at `parameter_count` if that is known.
  for (std::size_t i = 0; i != parameter_count; ++i) {
    if (api.cuFuncGetParamInfo(function, i, &offset, &size) != kSuccess) break;
    parameter_sizes_->push_back(size);
  }
}

void CudaKernel::launch(IStream& stream, const LaunchConfig& config,
                        std::span<const KernelArgument> arguments) {
  // Test everything at once first, so that a valid launch skips the checks that build messages.
  const Dim3& block = config.block;
  bool is_sound = fits(block, max_block_) && block.x * block.y * block.z <= max_threads_ &&
                  fits(config.grid, max_grid_) &&
                  (!parameter_sizes_ || parameter_sizes_->size() == arguments.size());
  boost::container::small_vector<void*, 16> values(arguments.size(),
                                                   boost::container::default_init);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    values[i] = const_cast<void*>(arguments[i].value);
    is_sound = is_sound && (!parameter_sizes_ || (*parameter_sizes_)[i] == arguments[i].size);
  }
  if (!is_sound) [[unlikely]]
    check_launch(config, arguments);
  if (config.shared_bytes > allowed_shared_) allow_shared_memory(config.shared_bytes);
  const auto& on = static_cast<CudaStream&>(stream);
  const Result result = on.submit([&](const Driver& api) {
    return api.cuLaunchKernel(function_, config.grid.x, config.grid.y, config.grid.z,
                              config.block.x, config.block.y, config.block.z, config.shared_bytes,
                              on.handle(), values.data(), nullptr);
  });
  if (result != kSuccess) fail(result);
}

void CudaKernel::launch_early(IStream& stream, const LaunchConfig& config,
                              std::span<const KernelArgument> arguments, std::uint64_t settled) {
  auto& on = static_cast<CudaStream&>(stream);
  if (!early_reads_ || (*early_reads_ & ~settled) != 0 || !on.capture.is_on() ||
      !on.capture.is_this_threads() || !on.capture.follows_kernels())
    return launch(stream, config, arguments);
  if (config.shared_bytes > allowed_shared_) allow_shared_memory(config.shared_bytes);
  std::vector<void*> values;
  values.reserve(arguments.size());
  for (const KernelArgument& argument : arguments)
    values.push_back(const_cast<void*>(argument.value));
  const auto narrow = [](const Dim3& size) {
    return std::array{static_cast<unsigned>(size.x), static_cast<unsigned>(size.y),
                      static_cast<unsigned>(size.z)};
  };
  LaunchAttribute early{kMayStartEarly, {1}};
  const LaunchWithAttributes call{narrow(config.grid),
                                  narrow(config.block),
                                  static_cast<unsigned>(config.shared_bytes),
                                  on.handle(),
                                  &early,
                                  1};
  const Result result =
      Current(context_)->cuLaunchKernelEx(&call, function_, values.data(), nullptr);
  if (result != kSuccess) fail(result);
}

void CudaKernel::check_launch(const LaunchConfig& config,
                              std::span<const KernelArgument> arguments) const {
  check_arguments(arguments);
  check_geometry(config);
  check_shared_memory(config.shared_bytes);
}

void CudaKernel::fail(Result result) const {
  if (result == kInvalidValue || result == kLaunchOutOfResources)
    refuse(error_from(result, "cuLaunchKernel").what());
  context_.check(result, ("cuLaunchKernel of '" + name_ + "'").c_str());
}

void CudaKernel::check_arguments(std::span<const KernelArgument> arguments) const {
  if (!parameter_sizes_) return;
  const std::vector<std::size_t>& sizes = *parameter_sizes_;
  if (arguments.size() != sizes.size()) {
    refuse("it takes " + std::to_string(sizes.size()) + " arguments, not " +
           std::to_string(arguments.size()));
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (arguments[i].size == sizes[i]) continue;
    refuse("argument " + std::to_string(i + 1) + " must have " + std::to_string(sizes[i]) +
           " bytes, not " + std::to_string(arguments[i].size));
  }
}

void CudaKernel::check_geometry(const LaunchConfig& config) const {
  const Dim3& block = config.block;
  if (!fits(block, max_block_) || block.x * block.y * block.z > max_threads_) {
    refuse("the block " + text(block) + " is too large; the most is " +
           std::to_string(max_threads_) + " threads, within " + text(max_block_));
  }
  if (!fits(config.grid, max_grid_)) {
    refuse("the grid " + text(config.grid) + " is too large; the most is " + text(max_grid_));
  }
}

void CudaKernel::check_shared_memory(std::size_t bytes) const {
  if (bytes > max_shared_) {
    refuse(std::to_string(bytes) + " bytes of dynamic shared memory are too many; the most is " +
           std::to_string(max_shared_));
  }
}

void CudaKernel::allow_shared_memory(std::size_t bytes) {
  check_shared_memory(bytes);
  // Always set the maximum, so that one thread never lowers the limit that another is relying on.
  context_.check(Current(context_)->cuFuncSetAttribute(function_, kFunctionDynamicShared,
                                                       static_cast<int>(max_shared_)),
                 "cuFuncSetAttribute");
  allowed_shared_ = max_shared_;
}

void CudaKernel::refuse(const std::string& why) const {
  throw Error(ErrorCode::kInvalidArgument, "cannot launch '" + name_ + "': " + why);
}

}  // namespace ferry::cuda::detail
