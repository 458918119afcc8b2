#include "ferry/ops/gpu/source.h"

namespace ferry::ops::gpu {
namespace {

constexpr char kCommon[] =
#include "ops/gpu/common.cu.inc"
    ;
constexpr char kFixed[] =
#include "ops/gpu/rows.cu.inc"
// This one needs the first.
#include "ops/gpu/products.cu.inc"
    ;

}  // namespace

std::string prelude(DType dtype) {
  return (dtype == DType::kFloat32 ? "typedef float T;\n" : "typedef double T;\n") +
         std::string(kCommon);
}

Kernel fixed_kernel(const Stream& stream, DType dtype, const char* name) {
  const Device device = stream.device();
  return device.cached_kernel(
      (dtype == DType::kFloat32 ? "ferry::ops f " : "ferry::ops d ") + std::string(name),
      [&] { return device.compile(prelude(dtype) + kFixed).kernel(name); });
}

}  // namespace ferry::ops::gpu
