#include "ferry/backends/opencl/detail/program.h"

#include "ferry/backends/opencl/detail/cl_kernel.h"
#include "ferry/backends/opencl/detail/gates.h"

namespace ferry::opencl::detail {

Owned<_cl_program> Recipe::build(const std::string& more) const {
  const std::string text = source + '\n' + more;
  const char* start = text.c_str();
  Owned<_cl_program> program(create("clCreateProgramWithSource", cl().clCreateProgramWithSource,
                                    context, 1, &start, nullptr),
                             release_program);
  const int status =
      cl().clBuildProgram(program.get(), 1, &device, flags.c_str(), nullptr, nullptr);
  if (status == 0) return program;
  const Error error = error_from(status, "clBuildProgram");
  if (error.code() == ErrorCode::kOutOfMemory) throw Error(error);
  throw Error(ErrorCode::kCompile,
              error.what() + (":\n" + query<std::string>(cl().clGetProgramBuildInfo, program.get(),
                                                         device, kBuildLog)));
}

std::unique_ptr<IKernel> Program::kernel(const std::string& name) {
  int status = 0;
  Owned<_cl_kernel> kernel(cl().clCreateKernel(handle_.get(), name.c_str(), &status),
                           release_kernel);
  if (status == kInvalidKernelName) {
    const auto known = query<std::string>(cl().clGetProgramInfo, handle_.get(), kKernelNames);
    throw Error(ErrorCode::kInvalidArgument, "the module has no kernel named '" + name +
                                                 "'; it has " + (known.empty() ? "none" : known));
  }
  check(status, "clCreateKernel");
  return std::make_unique<ClKernel>(recipe_, std::move(kernel), name);
}

}  // namespace ferry::opencl::detail
