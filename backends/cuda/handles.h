// What NVIDIA's handles point to, without NVIDIA's headers, and who destroys one.
#pragma once

struct CUctx_st;        // CUcontext
struct CUstream_st;     // CUstream and cudaStream_t
struct cublasContext;   // cublasHandle_t
struct cudnnContext;    // cudnnHandle_t
struct cutensorHandle;  // cutensorHandle_t

namespace ferry::cuda {

enum class Ownership {
  kBorrowed,  // You destroy it, once Ferry has let go.
  kOwned,     // Ferry does.
};

}  // namespace ferry::cuda
