// What the products use of CLBlast. blas_test.cc checks it against the header.
#pragma once

#include <cstddef>

#include "ferry/backends/opencl/opencl.h"

struct _cl_event;  // NOLINT(bugprone-reserved-identifier): OpenCL's name

namespace ferry::ops::gpu {

/// The layout, two transpositions, m, n and k; then each matrix as a buffer, an offset and a
/// leading dimension. The last parameter is the workspace.
template <class T>
using ClblastGemm = int(int, int, int, std::size_t, std::size_t, std::size_t, T, _cl_mem*,
                        std::size_t, std::size_t, _cl_mem*, std::size_t, std::size_t, T, _cl_mem*,
                        std::size_t, std::size_t, _cl_command_queue**, _cl_event**, _cl_mem*);
/// The same without the buffers, to ask for the bytes of that workspace.
using ClblastWorkspace = int(int, int, int, std::size_t, std::size_t, std::size_t, std::size_t,
                             std::size_t, std::size_t, std::size_t, std::size_t, std::size_t,
                             _cl_command_queue**, std::size_t*);

inline constexpr int kRowMajor = 101, kAsItIs = 111, kTransposed = 112;

}  // namespace ferry::ops::gpu
