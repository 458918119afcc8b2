// Handles for NVIDIA's libraries, each bound to a stream that it keeps alive.
//
// Each library is opened at its first use. Call it under a `RelaxedContextGuard`, either by linking
// its shared library or through `symbol`.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <mutex>

#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/stream.h"

namespace ferry::cuda {

/// Gives a stream's `cublasHandle_t`, which is made on first use and set to that stream. Every user
/// of the stream shares the handle, so restore any mode that you change. Call cuBLAS under a
/// `RelaxedContextGuard`.
class FERRY_API Cublas {
 public:
  /// Gets the handle of `stream`, and keeps the stream alive. If a handle has to be made, this can
  /// block for all work on the card, and for any host function that a CUDA stream is waiting for.
  ///
  /// Throws `kUnsupported` with the reason if the library is absent or has no code for the card,
  /// `kInvalidArgument` for another backend's stream, and the stream's failure if it refuses new
  /// work.
  explicit Cublas(const Stream& stream);

  /// The stream that the constructor was given.
  const Stream& stream() const noexcept { return stream_; }
  /// The `cublasHandle_t`.
  cublasContext* native() const noexcept { return handle_; }

  /// The address of an exported function, such as `cublasSgemm_v2`. Opens the library at its first
  /// use, and does not wait for the card. Throws `kUnsupported` if the library or the function is
  /// missing.
  static void* symbol(const char* name);
  /// Throws unless `status` is success: `kOutOfMemory`, `kInvalidArgument` or `kUnsupported` for
  /// the statuses that mean those, and otherwise `kDevice`. The message names `call`. Does not
  /// block.
  static void check(int status, const char* call);

 private:
  Stream stream_;
  cublasContext* handle_;
};

/// Gives a stream's `cudnnHandle_t` of cuDNN 9, as `Cublas` does for cuBLAS.
///
/// Only one thread at a time may use a cuDNN handle, so this object locks the stream's handle while
/// it lives. Acquire your tensors before you construct it, and destroy it on the thread that made
/// it.
class FERRY_API Cudnn {
 public:
  /// Blocks while another thread has a `Cudnn` for `stream`. Otherwise it blocks and throws as the
  /// constructor of `Cublas` does.
  explicit Cudnn(const Stream& stream);

  /// The stream that the constructor was given.
  const Stream& stream() const noexcept { return stream_; }
  /// The `cudnnHandle_t`.
  cudnnContext* native() const noexcept { return handle_; }

  /// Like `Cublas::symbol`, for cuDNN.
  static void* symbol(const char* name);
  /// Like `Cublas::check`, for a `cudnnStatus_t`.
  static void check(int status, const char* call);

 private:
  Stream stream_;
  cudnnContext* handle_;
  std::unique_lock<std::recursive_mutex> in_use_;
};

/// Gives the `cutensorHandle_t` of a stream's device. All streams of a device share the handle,
/// because cuTENSOR takes the stream with each call.
class FERRY_API Cutensor {
 public:
  /// Blocks and throws as the constructor of `Cublas` does.
  explicit Cutensor(const Stream& stream);

  /// The stream that the constructor was given.
  const Stream& stream() const noexcept { return stream_; }
  /// The `cutensorHandle_t`.
  cutensorHandle* native() const noexcept { return handle_; }

  /// Like `Cublas::symbol`, for cuTENSOR.
  static void* symbol(const char* name);
  /// Like `Cublas::check`, for a `cutensorStatus_t`.
  static void check(int status, const char* call);

 private:
  Stream stream_;
  cutensorHandle* handle_;
};

/// Gives the `NppStreamContext` that NPP's `_Ctx` functions take. For the null stream, construct it
/// from `null_stream(device)`.
class FERRY_API Npp {
 public:
  /// Throws as the constructor of `Cublas` does. Does not wait for the card.
  explicit Npp(const Stream& stream);

  /// The stream that the constructor was given.
  const Stream& stream() const noexcept { return stream_; }
  /// The context. Call it as `native<NppStreamContext>()`: the type is a parameter so that this
  /// header needs none of NPP's.
  template <class StreamContext>
  StreamContext native() const noexcept {
    return std::bit_cast<StreamContext>(context_);
  }

  /// Like `Cublas::symbol`, for NPP's geometry and data exchange libraries.
  static void* symbol(const char* name);
  /// Throws if `status` is an error, and ignores a warning: `kDevice` if a kernel failed, and
  /// otherwise `kInvalidArgument`. The message names `call`. Does not block.
  static void check(int status, const char* call);

 private:
  Stream stream_;
  std::array<std::uint64_t, 6> context_;
};

}  // namespace ferry::cuda
