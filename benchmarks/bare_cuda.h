// The CUDA driver as an expert would use it without Ferry, for baselines.
#pragma once

#include <string>
#include <vector>

#include "benchmarks/table.h"
#include "ferry/backends/cuda/detail/driver.h"
#include "ferry/ferry.h"

namespace compare {

using ferry::cuda::detail::Address;

inline void ok(int result) { ferry::cuda::detail::check(result, "a baseline's driver call"); }

/// Makes the device's context current, and frees what it made when it goes.
class BareCuda {
 public:
  explicit BareCuda(const ferry::Device& device);
  ~BareCuda();
  BareCuda(const BareCuda&) = delete;
  BareCuda& operator=(const BareCuda&) = delete;

  /// The driver's own function pointers.
  const ferry::cuda::detail::Driver* operator->() const { return &api_; }

  CUstream_st* stream();
  CUevent_st* event();
  Address memory(std::size_t bytes);
  void* pinned(std::size_t bytes);
  /// The same, filled by `fill_randomly`.
  float* pinned_floats(std::size_t count);
  /// Pins whole pages of the caller's, which must outlive this.
  void pin(void* pages, std::size_t bytes);
  CUfunc_st* kernel(const std::string& source, const char* name);

  template <class... Arguments>
  void launch(CUfunc_st* kernel, unsigned grid, unsigned block, CUstream_st* stream,
              Arguments... arguments) const {
    void* values[] = {static_cast<void*>(&arguments)...};
    ok(api_.cuLaunchKernel(kernel, grid, 1, 1, block, 1, 1, 0, stream, values, nullptr));
  }

  /// Times the host alone: it calls `step` too few times to fill the driver's queue.
  template <class Step>
  Sampler enqueuing(Step step) const {
    return [this, step] {
      const double seconds = time_each(256, step);
      ok(api_.cuCtxSynchronize());
      return seconds;
    };
  }

 private:
  ferry::cuda::Context context_;
  ferry::cuda::ContextGuard current_;
  const ferry::cuda::detail::Driver& api_;
  std::vector<std::function<void()>> clean_up_;
};

/// Whether to run a row that needs CUDA. If the device is another kind, says so in the table.
bool on_cuda(Table& table, const std::string& row, const ferry::Device& device);

/// y += x, for one block of floats.
inline constexpr char kAddSource[] = R"(
extern "C" __global__ void add(const float* x, float* y) { y[threadIdx.x] += x[threadIdx.x]; })";

/// A tensor of ones that is current on the host.
ferry::SharedTensor<float> ones(std::size_t count);

}  // namespace compare
