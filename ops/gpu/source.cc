#include "ferry/ops/gpu/source.h"

#include "ferry/backends/cuda/detail/early_start.h"
#include "ferry/ops/detail/types.h"

namespace ferry::ops::gpu {
namespace {

constexpr char kCommon[] =
#include "ops/gpu/common.cu.inc"
    ;
constexpr char kFixed[] =
#include "ops/gpu/attention.cu.inc"
// The next file uses what the one above defines.
#include "ops/gpu/products.cu.inc"
    ;

}  // namespace

std::string prelude(DType dtype) {
  std::string text;
  detail::Reals::dispatch(dtype, [&]<class T>(T) {
    text = std::is_same_v<T, float> ? "typedef float T;\n" : "typedef double T;\n";
  });
  return text + kCommon;
}

Kernel fixed_kernel(const Stream& stream, DType dtype, const char* name) {
  const Device device = stream.device();
  return device.cached_kernel(std::string("ferry::ops ") + key_of(dtype) + name, [&] {
    return device.compile(prelude(dtype) + kFixed, {cuda::detail::early_start_option()})
        .kernel(name);
  });
}

}  // namespace ferry::ops::gpu
