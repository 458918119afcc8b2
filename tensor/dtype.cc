#include "ferry/tensor/dtype.h"

#include <array>
#include <ostream>

namespace ferry {

std::string to_string(DType dtype) {
  // In the order of the kinds. Those up to kComplex come in several sizes.
  constexpr std::array kNames{"opaque",
                              "bool",
                              "int",
                              "uint",
                              "float",
                              "bfloat",
                              "complex",
                              "float8_e4m3fn",
                              "float8_e4m3fnuz",
                              "float8_e5m2",
                              "float8_e5m2fnuz",
                              "float8_e8m0fnu",
                              "float4_e2m1fn_x2",
                              "float6_e2m3fn_x4",
                              "float6_e3m2fn_x4"};
  const bool sized = dtype.kind <= DType::Kind::kComplex && dtype.kind != DType::Kind::kBool;
  return kNames.at(static_cast<std::size_t>(dtype.kind)) +
         (sized ? std::to_string(dtype.size * 8) : "");
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace ferry
