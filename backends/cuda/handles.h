// What NVIDIA's handles point to, without NVIDIA's headers, and who destroys one.
#pragma once

struct CUctx_st;        // CUcontext
struct CUstream_st;     // CUstream and cudaStream_t
struct cublasContext;   // cublasHandle_t
struct cudnnContext;    // cudnnHandle_t
struct cutensorHandle;  // cutensorHandle_t

namespace ferry::cuda {

/// Who destroys a context or a stream that you have wrapped.
enum class Ownership {
  kBorrowed,  ///< You do, once Ferry has stopped using it.
  kOwned,     ///< Ferry does.
};

}  // namespace ferry::cuda
