#include "ferry/ops/gpu/cudnn.h"

#include "ferry/framework/backend.h"

namespace ferry::ops::gpu {

bool has_cudnn(const Stream& stream) {
  if (std::string_view(stream.device().hardware().backend) != "cuda") return false;
  check_usable(stream);  // Throws in a forked child, where the static below might never be ready.
  static const bool kIsThere = [] {
    try {
      return cudnn::Library::get(), true;
    } catch (const Error& error) {
      trace_note(error.what());
      return false;
    }
  }();
  return kIsThere;
}

namespace cudnn {

const Library& Library::get() {
  static const Library kLibrary;
  return kLibrary;
}

void check(int status, const char* call) {
  try {
    cuda::Cudnn::check(status, call);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    throw Error(ErrorCode::kUnsupported, error.what());
  }
}

int type_of(DType dtype) {
  return dtype == DType::kFloat32   ? kFloat
         : dtype == DType::kFloat64 ? kDouble
         : dtype == DType::kFloat16 ? kHalf
                                    : kBFloat;
}

Description::Description(int kind) : owned_(nullptr, Library::get().cudnnBackendDestroyDescriptor) {
  void* made = nullptr;
  FERRY_CUDNN(cudnnBackendCreateDescriptor, kind, &made);
  owned_.reset(made);
}

Description Description::finish() && {
  FERRY_CUDNN(cudnnBackendFinalize, native());
  return std::move(*this);
}

}  // namespace cudnn
}  // namespace ferry::ops::gpu
