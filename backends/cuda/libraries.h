// Handles for NVIDIA's libraries, each bound to a stream that it keeps alive.
//
// A library is opened when its first handle is made. Constructors throw `kUnsupported` with the
// reason if it is absent or has no code for the card, and `kInvalidArgument` for another backend's
// stream. Making a handle can wait for all work on the card, and for any function that holds a
// stream. Call the library under a `RelaxedContextGuard`, either by linking its shared library or
// through `symbol`.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <mutex>

#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/stream.h"

namespace ferry::cuda {

/// One `cublasHandle_t` for each stream, made on first use and set to that stream. Every user of
/// the stream shares it, so put back any mode that you change.
class FERRY_API Cublas {
 public:
  explicit Cublas(const Stream& stream);

  const Stream& stream() const noexcept { return stream_; }
  cublasContext* native() const noexcept { return handle_; }

  /// An exported name, such as "cublasSgemm_v2". Throws `kUnsupported` if there is none.
  static void* symbol(const char* name);
  /// Throws unless `status` is success, naming `call`.
  static void check(int status, const char* call);

 private:
  Stream stream_;
  cublasContext* handle_;
};

/// One `cudnnHandle_t` of cuDNN 9 for each stream, as for `Cublas`. Only one thread at a time may
/// use a handle, so this holds the stream's: another thread's constructor blocks until it has gone.
/// Acquire your tensors first, and destroy it on the thread that made it.
class FERRY_API Cudnn {
 public:
  explicit Cudnn(const Stream& stream);

  const Stream& stream() const noexcept { return stream_; }
  cudnnContext* native() const noexcept { return handle_; }

  /// As for `Cublas`.
  static void* symbol(const char* name);
  static void check(int status, const char* call);

 private:
  Stream stream_;
  cudnnContext* handle_;
  std::unique_lock<std::recursive_mutex> in_use_;
};

/// One `cutensorHandle_t` for each device. cuTENSOR takes the stream with each call.
class FERRY_API Cutensor {
 public:
  explicit Cutensor(const Stream& stream);

  const Stream& stream() const noexcept { return stream_; }
  cutensorHandle* native() const noexcept { return handle_; }

  /// As for `Cublas`.
  static void* symbol(const char* name);
  static void check(int status, const char* call);

 private:
  Stream stream_;
  cutensorHandle* handle_;
};

/// The context that NPP's `_Ctx` functions take. `null_stream` gives one for the null stream.
class FERRY_API Npp {
 public:
  explicit Npp(const Stream& stream);

  const Stream& stream() const noexcept { return stream_; }
  /// `native<NppStreamContext>()`.
  template <class StreamContext>
  StreamContext native() const noexcept {
    return std::bit_cast<StreamContext>(context_);
  }

  /// From NPP's geometry or data exchange library. Throws `kUnsupported` if neither has it.
  static void* symbol(const char* name);
  /// Throws for an error, and passes over a warning.
  static void check(int status, const char* call);

 private:
  Stream stream_;
  std::array<std::uint64_t, 6> context_;
};

}  // namespace ferry::cuda
