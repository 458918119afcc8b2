#include "ferry/tensor/dtype.h"

#include <ostream>

namespace ferry {

std::string to_string(DType dtype) {
  const std::string bits = std::to_string(dtype.size * 8);
  switch (dtype.kind) {
    case DType::Kind::kBool:
      return "bool";
    case DType::Kind::kInt:
      return "int" + bits;
    case DType::Kind::kUInt:
      return "uint" + bits;
    case DType::Kind::kFloat:
      return "float" + bits;
    case DType::Kind::kOpaque:
      break;
  }
  return "opaque" + bits;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace ferry
