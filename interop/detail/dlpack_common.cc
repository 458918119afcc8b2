#include "ferry/interop/detail/dlpack_common.h"

#include <algorithm>
#include <array>

namespace ferry::dlpack {
namespace {

using Kind = DType::Kind;

// Indexed by DLPack's type code. `kOpaque` marks the codes that Ferry has no kind for.
constexpr std::array kKinds{Kind::kInt,        Kind::kUInt,           Kind::kFloat,
                            Kind::kOpaque,     Kind::kBFloat,         Kind::kComplex,
                            Kind::kBool,       Kind::kOpaque,         Kind::kOpaque,
                            Kind::kOpaque,     Kind::kFloat8E4M3,     Kind::kFloat8E4M3Fnuz,
                            Kind::kFloat8E5M2, Kind::kFloat8E5M2Fnuz, Kind::kFloat8E8M0};

constexpr Pack kPacks[] = {{{15, 6, 4}, {Kind::kFloat6E2M3x4, 3}},
                           {{16, 6, 4}, {Kind::kFloat6E3M2x4, 3}},
                           {{17, 4, 2}, {Kind::kFloat4x2, 1}}};

}  // namespace

const Pack* pack_for(Type type) {
  const auto* const pack = std::ranges::find_if(kPacks, [&](const Pack& known) {
    return type == known.type || type == Type{known.type.code, known.type.bits, 1};
  });
  return pack == std::end(kPacks) ? nullptr : pack;
}

void refuse(ErrorCode code, const std::string& why) { throw Error(code, "DLPack: " + why); }

Type type_of(DType dtype) {
  const Pack* const pack = std::ranges::find(kPacks, dtype, &Pack::dtype);
  if (pack != std::end(kPacks)) return pack->type;
  const auto* const kind = std::ranges::find(kKinds, dtype.kind);
  // x86's long double has 16 bytes, but is not the IEEE type of that size.
  if (kind == kKinds.end() || *kind == Kind::kOpaque || alignment_of(dtype) > 8) {
    refuse(ErrorCode::kUnsupported, "it has no type for " + to_string(dtype));
  }
  return {static_cast<std::uint8_t>(kind - kKinds.begin()),
          static_cast<std::uint8_t>(dtype.size * 8), 1};
}

DType dtype_from(Type type) {
  if (const Pack* const pack = pack_for(type)) return pack->dtype;
  if (type.code >= kKinds.size() || kKinds[type.code] == Kind::kOpaque || type.lanes != 1 ||
      type.bits == 0 || type.bits % 8 != 0) {
    refuse(ErrorCode::kUnsupported, "Ferry has no type for code " + std::to_string(type.code) +
                                        " with " + std::to_string(type.lanes) + " x " +
                                        std::to_string(type.bits) + " bits");
  }
  return {kKinds[type.code], type.bits / 8U};
}

std::vector<std::int64_t> dense_strides(const Shape& shape) {
  std::vector<std::int64_t> strides(shape.rank(), 1);
  for (std::size_t axis = shape.rank(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  return strides;
}

}  // namespace ferry::dlpack
