// What the products use of cuBLAS. blas_test.cc checks it against the header.
#pragma once

#include <cstdint>

#include "ferry/backends/cuda/handles.h"

namespace ferry::ops::gpu {

inline constexpr char kGemmName[] = "cublasGemmStridedBatchedEx_64";
using CublasGemm = int(cublasContext*, int, int, std::int64_t, std::int64_t, std::int64_t,
                       const void*, const void*, int, std::int64_t, long long, const void*, int,
                       std::int64_t, long long, const void*, void*, int, std::int64_t, long long,
                       std::int64_t, int, int);

inline constexpr int kFloat = 0, kDouble = 1, kHalf = 2, kBFloat = 14;
inline constexpr int kComputeFloat = 68, kComputeDouble = 70, kComputeTf32 = 77;
inline constexpr int kDefaultAlgorithm = -1;

}  // namespace ferry::ops::gpu
