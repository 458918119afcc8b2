#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

using detail::Op;
using detail::Stored;
using detail::Type;

std::string truncated(Stored to, Type from, const std::string& x) {
  const bool is_signed = to <= Stored::kInt64;
  const int bits = 8 * size_of(to) - is_signed;
  const std::string beyond = text("0x1p", bits, from == Type::kFloat ? "F" : "");
  const std::string type = text("(", name_of(type_of(to)), ")");
  const std::string highest = text(type, "(~0UL >> ", 64 - bits, ")");
  return text(x, " != ", x, " ? 0 : ", x, " >= ", beyond, " ? ", highest, " : ", x,
              " <= ", is_signed ? text("-", beyond, " ? -", highest, " - 1") : "0 ? 0", " : ", type,
              x);
}

}  // namespace

const char* name_of(Type type) {
  constexpr const char* kNames[] = {"int", "long", "ulong", "float", "double"};
  return kNames[static_cast<int>(type)];
}

const char* name_of(Stored stored) {
  // `char` is unsigned on some hosts, and CUDA follows the host.
  constexpr const char* kNames[] = {"uchar",  "signed char", "short", "int",   "long",
                                    "uchar",  "ushort",      "uint",  "ulong", "ushort",
                                    "ushort", "float",       "double"};
  return kNames[static_cast<int>(stored)];
}

std::string widened(Stored stored, const std::string& bits) {
  if (stored == Stored::kBool) return text("(", bits, " != 0)");
  return text(stored == Stored::kFloat16    ? "widen_float16"
              : stored == Stored::kBFloat16 ? "widen_bfloat16"
                                            : "",
              "(", bits, ")");
}

std::string narrowed(Stored stored, const std::string& value) {
  return text(stored == Stored::kFloat16    ? "narrow_float16"
              : stored == Stored::kBFloat16 ? "narrow_bfloat16"
                                            : text("(", name_of(stored), ")"),
              "(", value, ")");
}

std::string types_of(const char* name, Stored stored) {
  return text("typedef ", name_of(stored), " ", name, ";\n#define WIDEN_", name, "(x) ",
              widened(stored, "x"), "\n#define NARROW_", name, "(x) ", narrowed(stored, "x"), "\n");
}

std::string bits_of(Type type, const std::string& value) {
  return text(type == Type::kFloat    ? "as_uint"
              : type == Type::kDouble ? "as_ulong"
                                      : "(ulong)",
              "(", value, ")");
}

std::string from_bits(Type type, const std::string& bits) {
  if (type == Type::kFloat) return text("as_float((uint)(", bits, "))");
  return text(type == Type::kDouble ? "as_double" : text("(", name_of(type), ")"), "(", bits, ")");
}

std::string unpacked(Stored stored, const std::string& words) {
  const int size = size_of(stored);
  if (size == 8)
    return from_bits(type_of(stored),
                     text("(ulong)", words, "[2 * j + 1] << 32 | ", words, "[2 * j]"));
  const std::string bits = text(words, "[j * ", size, " / 4] >> j * ", 8 * size, " % 32");
  return stored == Stored::kFloat32 ? from_bits(Type::kFloat, bits)
                                    : text("(", name_of(stored), ")(", bits, ")");
}

std::string packing(Stored stored, const std::string& words, const std::string& bits) {
  const int size = size_of(stored);
  if (size == 8) {
    const std::string all = bits_of(type_of(stored), bits);
    return text(words, "[2 * j] = (uint)", all, "; ", words, "[2 * j + 1] = (uint)(", all,
                " >> 32);");
  }
  const std::string word = stored == Stored::kFloat32 ? bits_of(Type::kFloat, bits)
                                                      : text(size == 1   ? "(uint)(uchar)"
                                                             : size == 2 ? "(uint)(ushort)"
                                                                         : "(uint)",
                                                             bits);
  return text(words, "[j * ", size, " / 4] |= ", word, " << j * ", 8 * size, " % 32;");
}

std::string step_text(const detail::Value& value, Type operand, std::span<const std::string> x) {
  const char* const type = name_of(value.type);
  const bool is_real = is_floating(value.type);
  const auto call = [&](const std::string& function) {
    return text(function, "(", x[0], arity(value.op) > 1 ? ", " + x[1] : "", ")");
  };
  const auto infix = [&](const char* sign) { return text(x[0], sign, x[1]); };
  // A signed integer may not overflow, and an unsigned one wraps around.
  const auto wrapping = [&](const char* sign) {
    return is_real ? infix(sign) : text("(", type, ")((ulong)", x[0], sign, "(ulong)", x[1], ")");
  };
  const auto negated = [&] { return is_real ? "-" + x[0] : text("(", type, ")-(ulong)", x[0]); };
  switch (value.op) {
    case Op::kConvert:
      return value.type == Type::kBool ? x[0] + " != 0" : text("(", type, ")", x[0]);
    case Op::kTruncate:
      return truncated(value.stored, operand, x[0]);
    case Op::kRound:
      return widened(value.stored, narrowed(value.stored, x[0]));
    case Op::kToOdd:
      return call("to_odd");
    case Op::kNegate:
      return negated();
    case Op::kAbs:
      return is_real ? call("fabs") : text(x[0], " > 0 ? ", x[0], " : ", negated());
    case Op::kFloor:
      return call("floor");
    case Op::kSqrt:
      return call("sqrt");
    case Op::kExp:
      return call("exp");
    case Op::kLog:
      return call("log");
    case Op::kTanh:
      return call(text("tanh_", type));
    case Op::kSigmoid:
      return call(text("sigmoid_", type));
    case Op::kGelu:
      return call(text("gelu_", type));
    case Op::kSin:
      return call("sin");
    case Op::kCos:
      return call("cos");
    case Op::kErf:
      return call(text("erf_", type));
    case Op::kAdd:
      return wrapping(" + ");
    case Op::kSubtract:
      return wrapping(" - ");
    case Op::kMultiply:
      return wrapping(" * ");
    case Op::kDivide:
    case Op::kQuotient:
      return infix(" / ");
    case Op::kFloorDivide:
      return call(text("floor_divide_", type));
    case Op::kRemainder:
      return call(text("remainder_", type));
    case Op::kBitAnd:
      return infix(" & ");
    case Op::kBitOr:
      return infix(" | ");
    case Op::kBitXor:
      return infix(" ^ ");
    case Op::kShiftLeft:
      return call(text("shift_left_", type));
    case Op::kShiftRight:
      return call(text("shift_right_", type));
    case Op::kPow:
      return call(is_real ? "pow" : text("pow_", type));
    case Op::kMaximum:
      return call("MAXIMUM");
    case Op::kMinimum:
      return call("MINIMUM");
    case Op::kLess:
      return infix(" < ");
    case Op::kLessEqual:
      return infix(" <= ");
    case Op::kEqual:
      return infix(" == ");
    case Op::kNotEqual:
      return infix(" != ");
    case Op::kUniform:
      return text("uniform_", type, "(", x[0], ", ", x[1], ", ", digits_of(value.stored), ")");
    case Op::kNormal:
      return call(text("normal_", type));
    case Op::kSelect:
      return text(x[0], " ? ", x[1], " : ", x[2]);
    case Op::kTensor:
    case Op::kNumber:
    case Op::kPosition:
    case Op::kGather:
    case Op::kCast:
    case Op::kSum:
    case Op::kMax:
    case Op::kMin:
    case Op::kArgmax:
    case Op::kArgmin:
      break;
  }
  throw Error(ErrorCode::kInvalidArgument, "a step has no text of its own");
}

std::string start_of(Op fold, Type type) {
  if (fold == Op::kSum) return "0";
  const bool is_max = fold == Op::kMax || fold == Op::kArgmax;
  if (is_floating(type)) return is_max ? "-FLOAT_INFINITY" : "FLOAT_INFINITY";
  if (type == Type::kUInt) return is_max ? "0" : "~0UL";
  return is_max ? "(long)(1UL << 63)" : "(long)(~0UL >> 1)";
}

}  // namespace ferry::ops::gpu
