// A built OpenCL program as a Ferry module.
#pragma once

#include "ferry/backends/opencl/detail/loader.h"
#include "ferry/framework/extensions.h"

namespace ferry::opencl::detail {

struct Recipe {
  /// With `more` after the source. Throws `kCompile` with the log.
  Owned<_cl_program> build(const std::string& more = {}) const;

  _cl_context* context;
  _cl_device_id* device;
  std::string source;
  std::string flags;
};

class Program final : public IModule {
 public:
  explicit Program(Recipe recipe) : recipe_(std::move(recipe)), handle_(recipe_.build()) {}

  std::unique_ptr<IKernel> kernel(const std::string& name) override;

 private:
  const Recipe recipe_;
  const Owned<_cl_program> handle_;
};

}  // namespace ferry::opencl::detail
