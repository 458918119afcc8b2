// What DLPack's export and import share: element types, dense strides, errors and ownership.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ferry/framework/error.h"
#include "ferry/interop/detail/dlpack_abi.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::dlpack {

[[noreturn]] void refuse(ErrorCode code, const std::string& why);

/// A type whose values are smaller than a byte. One of Ferry's elements is a pack: the fewest such
/// values that fill whole bytes.
struct Pack {
  Type type;
  DType dtype;
};

/// The pack that `type` describes, either whole or as one of its values. Null for any other type.
const Pack* pack_for(Type type);

/// Throws `kUnsupported` if DLPack has no such type.
Type type_of(DType dtype);
/// Throws `kUnsupported` if Ferry has no such type.
DType dtype_from(Type type);

/// The strides of a dense row-major tensor, in elements.
std::vector<std::int64_t> dense_strides(const Shape& shape);

/// Takes ownership of a `Versioned` or `Legacy` tensor: the last pointer calls its deleter.
template <class Managed>
std::shared_ptr<Managed> take_over(void* tensor) {
  if (!tensor) refuse(ErrorCode::kInvalidArgument, "the tensor is null");
  return {static_cast<Managed*>(tensor), [](Managed* managed) {
            if (managed->deleter) managed->deleter(managed);
          }};
}

}  // namespace ferry::dlpack
