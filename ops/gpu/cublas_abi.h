// What the products use of cuBLAS. blas_test.cc checks it against the header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ferry/backends/cuda/handles.h"
#include "ferry/ops/detail/types.h"

namespace ferry::ops::gpu {

inline constexpr char kGemmName[] = "cublasGemmStridedBatchedEx_64";
using CublasGemm = int(cublasContext*, int, int, std::int64_t, std::int64_t, std::int64_t,
                       const void*, const void*, int, std::int64_t, long long, const void*, int,
                       std::int64_t, long long, const void*, void*, int, std::int64_t, long long,
                       std::int64_t, int, int);

inline constexpr int kFloat = 0, kDouble = 1, kHalf = 2, kBFloat = 14;
inline constexpr int kComputeFloat = 68, kComputeDouble = 70, kComputeTf32 = 77;
inline constexpr int kDefaultAlgorithm = -1;

inline int cuda_type_of(DType dtype) {
  int type = 0;
  detail::Floats::dispatch(dtype, [&]<class T>(T) {
    type = std::is_same_v<T, float>    ? kFloat
           : std::is_same_v<T, double> ? kDouble
           : std::is_same_v<T, Half>   ? kHalf
                                       : kBFloat;
  });
  return type;
}

// cuBLASLt takes cuBLAS's handles. Its descriptors of a product, a matrix and the search
// preferences are all `void*` here.

struct LtAlgorithm {
  std::uint64_t words[8];
};

struct LtChoice {
  LtAlgorithm algorithm;
  std::size_t workspace_bytes;
  int rest[6];
};

using LtSet = int(void*, int, const void*, std::size_t);

#define FERRY_CUBLASLT_FUNCTIONS(X)                                                              \
  X(cublasLtMatmulDescCreate, int(void**, int, int))                                             \
  X(cublasLtMatmulDescDestroy, int(void*))                                                       \
  X(cublasLtMatmulDescSetAttribute, LtSet)                                                       \
  X(cublasLtMatrixLayoutCreate, int(void**, int, std::uint64_t, std::uint64_t, std::int64_t))    \
  X(cublasLtMatrixLayoutDestroy, int(void*))                                                     \
  X(cublasLtMatmulPreferenceCreate, int(void**))                                                 \
  X(cublasLtMatmulPreferenceDestroy, int(void*))                                                 \
  X(cublasLtMatmulPreferenceSetAttribute, LtSet)                                                 \
  X(cublasLtMatmulAlgoGetHeuristic,                                                              \
    int(cublasContext*, void*, void*, void*, void*, void*, void*, int, LtChoice*, int*))         \
  X(cublasLtMatmul,                                                                              \
    int(cublasContext*, void*, const void*, const void*, void*, const void*, void*, const void*, \
        const void*, void*, void*, void*, const LtAlgorithm*, void*, std::size_t, CUstream_st*))

// A product's attributes, and its epilogues.
inline constexpr int kTransposeFirst = 3, kEpilogue = 7, kBiasPointer = 8;
inline constexpr int kBias = 4, kBiasAndGelu = 36;
// The attributes of cuBLASLt's search preferences.
inline constexpr int kMostWorkspace = 1, kReductions = 3, kAlignmentOfFirst = 5,
                     kAlignmentOfSecond = 6, kAlignmentOfAddend = 7, kAlignmentOfResult = 8;
inline constexpr int kReduceInComputeType = 2;

}  // namespace ferry::ops::gpu
