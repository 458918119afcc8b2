// The operations of two operands, and the operators that stand for them.
//
// Each has NumPy's result type, and is rounded to it before the next. So a value is the same
// whether or not it is fused.
#include <cmath>

#include "bindings.h"
#include "call.h"
#include "ferry/ops/detail/graph.h"

namespace ferry::python {
namespace {

using ops::Expr;
using ops::detail::Op;
using Step = Expr (*)(Expr, const Expr&);

/// How an operation gets its type from that of its operands.
enum class Rule {
  kSame,
  kNotBool,   // It refuses two bools.
  kCounting,  // Two bools give int8.
  kFloating,  // Integers give float64.
  kBits,
  kShift,
  kCompare,
  kLogical,
};

struct Operation {
  const char* name;
  const char* special;  // Of its operator, such as "add" for `__add__`.
  Rule rule;
  Step step;
  const char* doc;
};

template <Op kOp>
Expr step(Expr x, const Expr& y) {
  return ops::detail::Graph::apply(kOp, std::move(x), y);
}

constexpr Operation kOperations[] = {
    {"add", "add", Rule::kSame, step<Op::kAdd>, "`x1 + x2`, element by element."},
    {"subtract", "sub", Rule::kNotBool, step<Op::kSubtract>,
     "`x1 - x2`, element by element. Raises `TypeError` for two bools."},
    {"multiply", "mul", Rule::kSame, step<Op::kMultiply>, "`x1 * x2`, element by element."},
    {"divide", "truediv", Rule::kFloating, step<Op::kDivide>,
     "`x1 / x2`, element by element. Integers give float64."},
    {"floor_divide", "floordiv", Rule::kCounting, step<Op::kFloorDivide>,
     "`x1 // x2`, element by element. An integer divided by 0 gives 0."},
    {"remainder", "mod", Rule::kCounting, step<Op::kRemainder>,
     "`x1 % x2`, element by element. The result has the sign of `x2`."},
    {"pow", "pow", Rule::kCounting, ops::pow,
     "`x1 ** x2`, element by element. For integers, raises `InvalidArgumentError` if `x2` is a "
     "negative number; a negative element of a tensor is not checked."},
    {"bitwise_and", "and", Rule::kBits, step<Op::kBitAnd>,
     "`x1 & x2`, element by element. Raises `TypeError` for floating-point operands."},
    {"bitwise_or", "or", Rule::kBits, step<Op::kBitOr>,
     "`x1 | x2`, element by element. Raises `TypeError` for floating-point operands."},
    {"bitwise_xor", "xor", Rule::kBits, step<Op::kBitXor>,
     "`x1 ^ x2`, element by element. Raises `TypeError` for floating-point operands."},
    {"bitwise_left_shift", "lshift", Rule::kShift, step<Op::kShiftLeft>,
     "`x1 << x2`, element by element. Raises `TypeError` for floating-point operands."},
    {"bitwise_right_shift", "rshift", Rule::kShift, step<Op::kShiftRight>,
     "`x1 >> x2`, element by element. Raises `TypeError` for floating-point operands."},
    {"maximum", nullptr, Rule::kSame, ops::maximum,
     "The larger of each pair of elements, or NaN if either is NaN."},
    {"minimum", nullptr, Rule::kSame, ops::minimum,
     "The smaller of each pair of elements, or NaN if either is NaN."},
    {"less", "lt", Rule::kCompare, ops::less, "`x1 < x2`, element by element, as bools."},
    {"less_equal", "le", Rule::kCompare, ops::less_equal,
     "`x1 <= x2`, element by element, as bools."},
    {"greater", "gt", Rule::kCompare, ops::greater, "`x1 > x2`, element by element, as bools."},
    {"greater_equal", "ge", Rule::kCompare, ops::greater_equal,
     "`x1 >= x2`, element by element, as bools."},
    {"equal", "eq", Rule::kCompare, ops::equal, "`x1 == x2`, element by element, as bools."},
    {"not_equal", "ne", Rule::kCompare, ops::not_equal,
     "`x1 != x2`, element by element, as bools."},
    {"logical_and", nullptr, Rule::kLogical, step<Op::kBitAnd>,
     "For each pair of elements, whether both are nonzero."},
    {"logical_or", nullptr, Rule::kLogical, step<Op::kBitOr>,
     "For each pair of elements, whether at least one is nonzero."},
    {"logical_xor", nullptr, Rule::kLogical, step<Op::kBitXor>,
     "For each pair of elements, whether exactly one is nonzero."},
};

/// The type that the operands are brought to.
DType type_for(const Operation& operation, DType common) {
  const Rule rule = operation.rule;
  const bool is_bool = common == DType::kBool;
  if ((rule == Rule::kNotBool && is_bool) ||
      ((rule == Rule::kBits || rule == Rule::kShift) && is_floating(common)))
    refuse_type(operation.name, common);
  if (rule == Rule::kFloating && !is_floating(common)) return DType::kFloat64;
  return is_bool && (rule == Rule::kCounting || rule == Rule::kShift) ? DType::kInt8 : common;
}

/// Two integers compare exactly, also where no type holds both.
Expr comparison(Step compare, const Operand& x, const Operand& y, DType common) {
  if (!x.fits(common) || !y.fits(common)) {
    const auto side = [&](const Operand& z) {
      return z.fits(common) ? ops::cast(z.as(z.dtype()), DType::kFloat32)
                            : Expr(std::copysign(INFINITY, z.real()));
    };
    return compare(side(x), side(y));
  }
  if (!is_integer(x.dtype()) || !is_integer(y.dtype()) || is_integer(common))
    return compare(y.tensor() ? x.as(common) : x.typed(common), y.as(common));
  const Expr left = x.typed(x.dtype()), right = y.typed(y.dtype());
  const bool is_left_signed = x.dtype().kind == DType::Kind::kInt;
  const Expr if_negative = is_left_signed ? compare(0, 1) : compare(1, 0);
  return ops::cast(
      ops::select(ops::less(is_left_signed ? left : right, 0), if_negative,
                  compare(ops::cast(left, DType::kUInt64), ops::cast(right, DType::kUInt64))),
      DType::kBool);
}

Result apply(const Operation& operation, Call& call, const Operand& x, const Operand& y) {
  const DType type = type_for(operation, common_type(x, y));
  if (operation.rule == Rule::kCompare)
    return call.defer(DType::kBool, false, [&] { return comparison(operation.step, x, y, type); });
  if (operation.rule == Rule::kLogical)
    return call.defer(DType::kBool, true, [&] { return operation.step(x.truth(), y.truth()); });
  const bool is_power = operation.step == &ops::pow;
  if (is_power && is_integer(type) && !y.tensor() && y.real() < 0)
    throw Error(ErrorCode::kInvalidArgument, "pow: an integer has no negative powers");
  return call.defer(type, is_narrow(type), [&] {
    Expr left = y.tensor() ? x.as(type) : x.typed(type);
    // Without a cast, Ferry would keep a product from wrapping around on its way to a float.
    if (is_integer(type) && (is_power || operation.step == &step<Op::kMultiply>))
      left = ops::cast(std::move(left), type);
    return operation.step(std::move(left), y.as(type));
  });
}

Result apply(const Operation& operation, Value first, Value second, Out out, Place stream,
             bool is_second_spent = false) {
  Call call(operation.name, out, stream);
  const Operand& x = call.operand(first);
  const Operand& y = call.operand(second);
  if (is_second_spent) call.consume(y);
  return apply(operation, call, x, y);
}

Result as_operator(const Operation& operation, nb::handle first, nb::handle second) {
  if (!Operand::suits(first) || !Operand::suits(second)) return nb::borrow(Py_NotImplemented);
  return apply(operation, first, second, nb::none(), nb::none());
}

/// `==` or `!=`. See `Tensor::first_answer`.
Result as_equality(const Operation& operation, nb::handle first, nb::handle second) {
  const auto compares_identity = [](Tensor* x) {
    return x && x->has_view() && x->family()->counts_as_true;
  };
  if (!compares_identity(Tensor::in(first)) || !compares_identity(Tensor::in(second)))
    return as_operator(operation, first, second);
  try {
    Result result = as_operator(operation, first, second);
    Tensor::in(result)->first_answer = first.is(second) == (operation.step == &ops::equal);
    return result;
  } catch (const Error&) {
    return nb::borrow(Py_NotImplemented);  // Python then compares their identities.
  }
}

void bind_operator(TensorClass& tensor, const Operation& operation) {
  const std::string special = operation.special;
  const Operation* const own = &operation;
  if (special == "eq" || special == "ne") {
    const std::string name = "__" + special + "__";
    tensor.def(
        name.c_str(), [own](nb::handle x, nb::handle y) { return as_equality(*own, x, y); },
        nb::arg().none(),
        nb::sig(("def " + name + "(self, other: object, /) -> typing.Any").c_str()));
    return;
  }
  tensor.def(("__" + special + "__").c_str(),
             [own](nb::handle x, Value y) { return as_operator(*own, x, y); }, nb::is_operator());
  if (operation.rule == Rule::kCompare) return;
  tensor.def(("__r" + special + "__").c_str(),
             [own](nb::handle y, Value x) { return as_operator(*own, x, y); }, nb::is_operator());
  tensor.def(("__i" + special + "__").c_str(),
             [own](nb::handle x, Value y) -> Result {
               if (!Operand::suits(y)) return nb::borrow(Py_NotImplemented);
               return apply(*own, x, y, x, nb::none(), is_temporary(y));
             },
             nb::is_operator());
}

Result where(Value condition, Value first, Value second, Out out, Place stream) {
  Call call("where", out, stream);
  const Operand& is = call.operand(condition);
  const Operand& x = call.operand(first);
  const Operand& y = call.operand(second);
  const DType type = common_type(x, y);
  return call.defer(type, type == DType::kBool,
                    [&] { return ops::select(is.truth(), x.typed(type), y.typed(type)); });
}

}  // namespace

void bind_arithmetic(nb::module_& module, TensorClass& tensor) {
  for (const Operation& operation : kOperations) {
    define(
        module, operation.name, operation.doc,
        [own = &operation](Value x, Value y, Out out, Place stream) {
          return apply(*own, x, y, out, stream);
        },
        "x1"_a, "x2"_a, nb::kw_only());
    if (operation.special) bind_operator(tensor, operation);
  }
  define(module, "where",
         "The element of `x1` where `condition` is nonzero, and otherwise that of `x2`.", where,
         "condition"_a, "x1"_a, "x2"_a, nb::kw_only());
}

}  // namespace ferry::python
