// A CUDA function, with the limits that a launch is checked against.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

class CudaKernel final : public IKernel,
                         public ferry::detail::ILaunchCheck,
                         public ferry::detail::IEarlyStart {
 public:
  /// The context must be current. `early_reads` is empty unless it may start early; see
  /// early_start.h.
  CudaKernel(ContextState& context, CUfunc_st* function, std::string name,
             std::optional<std::size_t> parameter_count, std::optional<std::uint64_t> early_reads);

  void launch(IStream& stream, const LaunchConfig& config,
              std::span<const KernelArgument> arguments) override;
  void launch_early(IStream& stream, const LaunchConfig& config,
                    std::span<const KernelArgument> arguments, std::uint64_t settled) override;
  void check_launch(const LaunchConfig& config,
                    std::span<const KernelArgument> arguments) const override;
  void* extension(const boost::typeindex::type_index& type) override {
    return offer<ILaunchCheck, IEarlyStart>(this, type);
  }

 private:
  [[gnu::cold]] void check_shared_memory(std::size_t bytes) const;
  [[gnu::cold]] void fail(Result result) const;
  [[gnu::cold]] void check_arguments(std::span<const KernelArgument> arguments) const;
  [[gnu::cold]] void check_geometry(const LaunchConfig& config) const;
  [[gnu::cold]] void allow_shared_memory(std::size_t bytes);
  [[noreturn]] void refuse(const std::string& why) const;

  ContextState& context_;
  CUfunc_st* const function_;
  const std::string name_;
  const std::optional<std::uint64_t> early_reads_;
  /// Drivers before 12.4 cannot tell.
  std::optional<std::vector<std::size_t>> parameter_sizes_;
  Dim3 max_grid_;
  Dim3 max_block_;
  std::int64_t max_threads_ = 0;
  std::size_t max_shared_ = 0;
  std::atomic<std::size_t> allowed_shared_{0};
};

}  // namespace ferry::cuda::detail
