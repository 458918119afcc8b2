#include "ferry/backends/cuda/libraries.h"

#include "ferry/backends/cuda/detail/cuda_device.h"
#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/backends/cuda/detail/gates.h"
#include "ferry/backends/cuda/detail/library_abi.h"
#include "ferry/backends/cuda/detail/vendor_libraries.h"

namespace ferry::cuda {
namespace {

using detail::ContextState;
using detail::CudaStream;

const SharedLibrary& cublas() { return detail::cublas_library().symbols; }
const SharedLibrary& cudnn() { return detail::cudnn_library().symbols; }
const SharedLibrary& cutensor() { return detail::cutensor_library().symbols; }

template <class Function = void>
Function* function_in(const SharedLibrary& library, const char* name) {
  Function* function = nullptr;
  library.bind(function, name);
  return function;
}

[[noreturn]] void throw_status(ErrorCode code, const char* call, const std::string& status) {
  throw Error(code, std::string(call) + ": " + status);
}

// cuBLAS and cuTENSOR number their statuses alike.
ErrorCode code_of(int status) {
  if (status == detail::kStatusAllocFailed) return ErrorCode::kOutOfMemory;
  if (status == detail::kStatusInvalidValue) return ErrorCode::kInvalidArgument;
  return status == detail::kStatusNotSupported ? ErrorCode::kUnsupported : ErrorCode::kDevice;
}

template <class Handle>
std::shared_ptr<void> create_handle(const SharedLibrary& library, const char* create,
                                    const char* destroy, void (*check)(int, const char*)) {
  const auto deleter = function_in<detail::Destroy<Handle>>(library, destroy);
  Handle* handle = nullptr;
  detail::run_ungated(
      [&] { check(function_in<detail::Create<Handle>>(library, create)(&handle), create); });
  return {handle, deleter};
}

// Destroying a handle waits for the whole card, so a dead stream's handle is reused for the next
// stream.
std::shared_ptr<void> cublas_for(CudaStream& stream) {
  const detail::Current current(stream.context());
  std::shared_ptr<void> handle = stream.context().cublas.lend([] {
    return create_handle<cublasContext>(cublas(), "cublasCreate_v2", "cublasDestroy_v2",
                                        Cublas::check);
  });
  const auto set_stream = function_in<detail::CublasSetStream>(cublas(), "cublasSetStream_v2");
  Cublas::check(set_stream(static_cast<cublasContext*>(handle.get()), stream.handle()),
                "cublasSetStream");
  return handle;
}

/// A stream's cuDNN handle. Like a cuBLAS handle, it returns to the context when the stream is
/// destroyed.
struct LentCudnn {
  explicit LentCudnn(CudaStream& stream) {
    const detail::Current current(stream.context());
    handle = stream.context().cudnn.lend([] {
      return create_handle<cudnnContext>(cudnn(), "cudnnCreate", "cudnnDestroy", Cudnn::check);
    });
    const auto set_stream = function_in<detail::CudnnSetStream>(cudnn(), "cudnnSetStream");
    Cudnn::check(set_stream(static_cast<cudnnContext*>(handle.get()), stream.handle()),
                 "cudnnSetStream");
  }

  std::shared_ptr<void> handle;
  std::recursive_mutex mutex;
};

std::shared_ptr<void> cutensor_for(ContextState& context) {
  const detail::Current current(context);
  return create_handle<cutensorHandle>(cutensor(), "cutensorCreate", "cutensorDestroy",
                                       Cutensor::check);
}

const DeviceInfo& card_of(const Stream& stream) {
  return detail::CudaDevice::of(stream.device()).info();
}

CudaStream& usable(const Stream& stream) {
  CudaStream& backend = CudaStream::of(stream);
  check_usable(stream);
  backend.context().check_not_reset();
  return backend;
}

}  // namespace

Cublas::Cublas(const Stream& stream) : stream_(stream) {
  CudaStream& backend = usable(stream);
  handle_ = static_cast<cublasContext*>(backend.cublas.get([&] {
    detail::require_code_for(card_of(stream), detail::cublas_library());
    return cublas_for(backend);
  }));
}

void* Cublas::symbol(const char* name) { return function_in(cublas(), name); }

void Cublas::check(int status, const char* call) {
  if (status == 0) return;
  throw_status(code_of(status), call,
               function_in<detail::StatusText>(cublas(), "cublasGetStatusName")(status));
}

Cudnn::Cudnn(const Stream& stream) : stream_(stream) {
  CudaStream& backend = usable(stream);
  auto& lent = *static_cast<LentCudnn*>(
      backend.cudnn.get([&] { return std::make_shared<LentCudnn>(backend); }));
  handle_ = static_cast<cudnnContext*>(lent.handle.get());
  in_use_ = std::unique_lock(lent.mutex);
}

void* Cudnn::symbol(const char* name) { return function_in(cudnn(), name); }

void Cudnn::check(int status, const char* call) {
  if (status == 0) return;
  // The thousands say what kind of status it is.
  const int kind = status / 1000 * 1000;
  throw_status(status == detail::kCudnnAllocationFailed ? ErrorCode::kOutOfMemory
               : kind == detail::kCudnnBadParameter     ? ErrorCode::kInvalidArgument
               : kind == detail::kCudnnNotSupported || kind == detail::kCudnnNotReady
                   ? ErrorCode::kUnsupported
                   : ErrorCode::kDevice,
               call, function_in<detail::StatusText>(cudnn(), "cudnnGetErrorString")(status));
}

Cutensor::Cutensor(const Stream& stream) : stream_(stream) {
  ContextState& context = usable(stream).context();
  handle_ =
      static_cast<cutensorHandle*>(context.cutensor.get([&] { return cutensor_for(context); }));
}

void* Cutensor::symbol(const char* name) { return function_in(cutensor(), name); }

void Cutensor::check(int status, const char* call) {
  if (status == 0) return;
  throw_status(code_of(status), call,
               function_in<detail::StatusText>(cutensor(), "cutensorGetErrorString")(status));
}

Npp::Npp(const Stream& stream) : stream_(stream) {
  CudaStream& backend = usable(stream);
  detail::require_code_for(card_of(stream), detail::npp_libraries().geometry);
  const int ordinal = backend.context().ordinal();
  const auto get = [&](int which) { return detail::attribute(ordinal, which); };
  detail::NppContext context{backend.handle(),
                             ordinal,
                             get(detail::kMultiprocessors),
                             get(detail::kMaxThreadsPerMultiprocessor),
                             get(detail::kMaxThreadsPerBlock),
                             static_cast<std::size_t>(get(detail::kMaxSharedPerBlock)),
                             get(detail::kCapabilityMajor),
                             get(detail::kCapabilityMinor)};
  context.stream_flags = backend.flags;
  context_ = std::bit_cast<decltype(context_)>(context);
}

void* Npp::symbol(const char* name) {
  const detail::NppLibraries& parts = detail::npp_libraries();
  void* found = parts.geometry.symbols.find(name);
  return found ? found : function_in(parts.data_exchange.symbols, name);
}

void Npp::check(int status, const char* call) {
  if (status >= 0) return;
  throw_status(
      status == detail::kNppKernelFailed ? ErrorCode::kDevice : ErrorCode::kInvalidArgument, call,
      "NppStatus " + std::to_string(status));
}

}  // namespace ferry::cuda
