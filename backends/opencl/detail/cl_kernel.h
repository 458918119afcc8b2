// An OpenCL kernel that takes slices at any offset.
#pragma once

#include <mutex>
#include <vector>

#include "ferry/backends/opencl/detail/gates.h"
#include "ferry/backends/opencl/detail/program.h"

namespace ferry::opencl::detail {

/// An argument is a whole buffer, and a sub-buffer must be aligned to hundreds of bytes. So a
/// launch with an offset goes through a second kernel, built at first need, that adds the offsets
/// and calls the first.
class ClKernel final : public IKernel,
                       public ferry::detail::INumberParameters,
                       public ferry::detail::ILaunchCheck {
 public:
  ClKernel(const Recipe& recipe, Owned<_cl_kernel> handle, std::string name);

  void launch(IStream& stream, const LaunchConfig& config,
              std::span<const KernelArgument> arguments) override;
  void check_launch(const LaunchConfig& config,
                    std::span<const KernelArgument> arguments) const override;
  std::size_t most_threads() const noexcept { return most_threads_; }
  std::span<const ferry::detail::Number> numbers() const noexcept override { return numbers_; }
  void* extension(const boost::typeindex::type_index& type) override {
    return offer<INumberParameters, ILaunchCheck>(this, type);
  }

 private:
  bool takes_buffer(std::size_t i) const noexcept {
    return spaces_[i] == kSpaceGlobal || spaces_[i] == kSpaceConstant;
  }
  _cl_kernel* with_offsets();
  void set(_cl_kernel* kernel, std::size_t index, std::size_t size, const void* value) const;
  [[noreturn]] void refuse(const std::string& why) const;

  const Recipe& recipe_;
  const std::string name_;
  const Owned<_cl_kernel> plain_;
  std::vector<int> spaces_;
  std::vector<ferry::detail::Number> numbers_;
  // A last parameter in local memory stands for CUDA's dynamic shared memory.
  bool takes_shared_memory_ = false;
  std::size_t most_threads_;
  std::uint64_t most_shared_;

  std::mutex mutex_;  // Arguments are state of the kernel.
  Owned<_cl_kernel> shifted_{nullptr, release_kernel};
};

}  // namespace ferry::opencl::detail
