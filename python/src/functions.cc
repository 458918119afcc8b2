// The element-wise operations of one tensor, with NumPy's result types.
#include <cmath>
#include <numbers>

#include "bindings.h"
#include "call.h"
#include "ferry/ops/nn.h"
#include "layers.h"

namespace ferry::python {
namespace {

using ops::Expr;

enum class Rule {
  kSame,
  kNotBool,
  kFloating,  // An integer becomes the least floating-point type that holds it.
  kRounding,  // It leaves integers as they are.
  kBits,
  kTest,  // It gives bools.
};

struct Function {
  const char* name;
  const char* special;  // Of its operator.
  Rule rule;
  Expr (*step)(Expr);
  const char* doc;
};

// NOLINTBEGIN(performance-unnecessary-value-param): each must have the type of Ferry's own
Expr ceil(Expr x) { return -ops::floor(-std::move(x)); }
Expr trunc(Expr x) { return ops::select(ops::less(x, 0), ceil(x), ops::floor(x)); }

Expr round(Expr x) {
  const Expr below = ops::floor(x), fraction = x - below;
  const Expr is_odd = ops::not_equal(below, ops::floor(below / 2) * 2);
  const Expr goes_up = ops::select(ops::equal(fraction, 0.5), is_odd, ops::greater(fraction, 0.5));
  return ops::select(goes_up, ceil(x), below);
}

Expr sign(Expr x) {
  // A number -1 would not mix with uint64.
  return ops::select(ops::equal(x, x), ops::greater(x, 0) - ops::less(x, 0), x);
}

constexpr Function kFunctions[] = {
    {"negative", "__neg__", Rule::kNotBool, [](Expr x) { return -std::move(x); },
     "`-x`, element by element. Raises `TypeError` for bools."},
    {"positive", "__pos__", Rule::kNotBool, [](Expr x) { return x; },
     "`+x`, element by element. Raises `TypeError` for bools."},
    {"abs", "__abs__", Rule::kSame, ops::abs, "The absolute value of each element."},
    {"bitwise_invert", "__invert__", Rule::kBits, [](Expr x) { return -std::move(x) - 1; },
     "`~x`, element by element. Raises `TypeError` for floating-point types."},
    {"sign", nullptr, Rule::kNotBool, sign,
     "The sign of each element: -1, 0 or 1, or NaN for NaN. Raises `TypeError` for bools."},
    {"floor", nullptr, Rule::kRounding, ops::floor, "Rounds each element down to a whole number."},
    {"ceil", nullptr, Rule::kRounding, ceil, "Rounds each element up to a whole number."},
    {"trunc", nullptr, Rule::kRounding, trunc, "Rounds each element towards 0."},
    {"round", nullptr, Rule::kRounding, round,
     "Rounds each element to the nearest whole number, and a half to the even one."},
    {"sqrt", nullptr, Rule::kFloating, ops::sqrt, "The square root of each element."},
    {"exp", nullptr, Rule::kFloating, ops::exp, "e to the power of each element."},
    {"log", nullptr, Rule::kFloating, ops::log, "The natural logarithm of each element."},
    {"log2", nullptr, Rule::kFloating,
     [](Expr x) { return ops::log(std::move(x)) / std::numbers::ln2; },
     "The base-2 logarithm of each element."},
    {"log10", nullptr, Rule::kFloating,
     [](Expr x) { return ops::log(std::move(x)) / std::numbers::ln10; },
     "The base-10 logarithm of each element."},
    {"sin", nullptr, Rule::kFloating, ops::sin, "The sine of each element, which is in radians."},
    {"cos", nullptr, Rule::kFloating, ops::cos, "The cosine of each element, which is in radians."},
    {"tan", nullptr, Rule::kFloating, [](Expr x) { return ops::sin(x) / ops::cos(x); },
     "The tangent of each element, which is in radians."},
    {"tanh", nullptr, Rule::kFloating, ops::tanh, "The hyperbolic tangent of each element."},
    {"erf", nullptr, Rule::kFloating, ops::erf, "The error function of each element."},
    {"sigmoid", nullptr, Rule::kFloating, ops::sigmoid, "`1 / (1 + exp(-x))`, element by element."},
    {"gelu", nullptr, Rule::kFloating, ops::gelu,
     "The GELU activation of each element, with the tanh approximation."},
    {"relu", nullptr, Rule::kSame, [](Expr x) { return ops::maximum(std::move(x), 0); },
     "`maximum(x, 0)`, element by element."},
    {"isnan", nullptr, Rule::kTest, [](Expr x) { return ops::not_equal(x, x); },
     "Whether each element is NaN."},
    {"isinf", nullptr, Rule::kTest,
     [](Expr x) { return ops::equal(ops::abs(std::move(x)), INFINITY); },
     "Whether each element is infinite."},
    {"isfinite", nullptr, Rule::kTest,
     [](Expr x) { return ops::less(ops::abs(std::move(x)), INFINITY); },
     "Whether each element is neither infinite nor NaN."},
    {"logical_not", nullptr, Rule::kTest, [](Expr x) { return ops::equal(std::move(x), 0); },
     "Whether each element is 0."},
};
// NOLINTEND(performance-unnecessary-value-param)

Result apply(const Function& function, Value given, Out out, Place stream) {
  Call call(function.name, out, stream);
  const Operand& x = call.operand(given);
  const Rule rule = function.rule;
  const DType type = rule == Rule::kFloating ? floating_for(x.dtype()) : x.dtype();
  if ((rule == Rule::kNotBool && type == DType::kBool) ||
      (rule == Rule::kBits && is_floating(type)))
    refuse_type(function.name, type);
  if (rule == Rule::kTest)
    return call.defer(DType::kBool, false, [&] { return function.step(x.typed(type)); });
  if (rule == Rule::kBits && type == DType::kBool)
    return call.defer(type, false, [&] { return ops::equal(x.typed(type), 0); });
  if (rule == Rule::kRounding && !is_floating(type))
    return call.defer(type, false, [&] { return x.typed(type); });
  return call.defer(type, is_narrow(type), [&] { return function.step(x.typed(type)); });
}

Result astype(nb::pointer_and_handle<Tensor> self, DTypeLike given, bool copy, Out out,
              Place stream) {
  const DType type = dtype_from(given);
  if (type == self.p->dtype() && !copy && out.is_none()) return nb::borrow(self.h);
  if (!is_number(type) || !is_number(self.p->dtype()))
    return call_helper("ferry._numpy", "astype", self.h, name_of(type), out, stream);
  Call call("astype", out, stream);
  const Operand& x = call.operand(self.h);
  return call.defer(type, false, [&] { return ops::cast(x.as(x.dtype()), type); });
}

Result activation_gradient(const Activation& activation, Value input, Value gradient, Out out,
                           Place stream) {
  Call call("activation_gradient", out, stream);
  const Operand& x = call.operand(input);
  const Operand& dy = call.operand(gradient);
  const DType type = floating_for(common_type(x, dy));
  const ops::Activation kind = activation_of(activation);
  if (kind == ops::Activation::kNone)
    throw Error(ErrorCode::kInvalidArgument, "activation_gradient needs an activation");
  return call.defer(type, is_narrow(type),
                    [&] { return ops::activation_gradient(kind, x.typed(type), dy.typed(type)); });
}

// Random numbers depend on each element's index in the output. A pending formula might later be
// broadcast to another shape, so the operations below run at once.

Result dropout(Value input, double probability, Value given_seed, Out out, Place stream) {
  Call call("dropout", out, stream);
  const Operand& x = call.operand(input);
  const Operand& seed = call.operand(given_seed);
  const DType type = floating_for(x.dtype());
  const AnyView& y = call.result(type, x.shape());
  return call.run([&](const Stream& on) {
    ops::assign(on, y, ops::dropout(x.typed(type), probability, seed.as_given()));
  });
}

template <Expr (*kDraw)(Expr)>
Result draw(const Integers& shape, Value given_seed, DTypeLike dtype, DeviceLike device, Out out,
            Place stream) {
  Call call("random numbers", out, stream.is_none() ? Place(device) : stream);
  const Operand& seed = call.operand(given_seed);
  const DType type = dtype_from(dtype);
  if (!is_floating(type)) refuse_type(call.name(), type);
  const AnyView& y = call.result(type, shape_of(shape));
  return call.run([&](const Stream& on) { ops::assign(on, y, kDraw(seed.as_given())); });
}

/// 0, 1, 2 and so on.
Result count_up(std::int64_t count, DeviceLike device) {
  Call call("arange", Out(nb::none()), device);
  const AnyView& y = call.result(DType::kInt64, {count});
  return call.run([&](const Stream& on) { ops::assign(on, y, ops::column()); });
}

}  // namespace

void bind_functions(nb::module_& module, TensorClass& tensor) {
  for (const Function& function : kFunctions) {
    const Function* const own = &function;
    define(
        module, function.name, function.doc,
        [own](Value x, Out out, Place stream) { return apply(*own, x, out, stream); }, "x"_a,
        nb::kw_only());
    if (!function.special) continue;
    tensor.def(function.special,
               [own](nb::handle x) { return apply(*own, x, nb::none(), nb::none()); });
  }
  constexpr char kConverts[] =
      "The elements converted to `dtype`. A floating-point number becomes an integer by rounding "
      "towards 0 and stopping at the type's limits, and NaN becomes 0. With `copy=False`, a tensor "
      "that already has the type is returned itself.\n\n"
      "To or from a type that Ferry does not compute with, such as float8, NumPy converts on the "
      "host, which blocks.";
  define(module, "astype", kConverts, astype, "x"_a, "dtype"_a, nb::kw_only(), "copy"_a = true);
  tensor.def("astype", astype, "dtype"_a, nb::kw_only(), "copy"_a = true, "out"_a = nb::none(),
             "stream"_a = nb::none(), kConverts);
  forward(tensor, "ferry._composed", "clip",
          "(self, min: Tensor | float | None = None, max: Tensor | float | None = None, *, out: "
          "Tensor | None = None, stream: Stream | Device | str | None = None) -> Tensor",
          "`ferry.clip` of this tensor.");
  define(module, "activation_gradient",
         "The gradient by the input `x` of an activation, from the gradient `dy` by its output. "
         "`activation` is `'relu'`, `'sigmoid'`, `'tanh'` or `'gelu'`; anything else raises "
         "`InvalidArgumentError`.",
         activation_gradient, "activation"_a, "x"_a, "dy"_a, nb::kw_only());
  define(
      module, "dropout",
      "Sets each element to 0 with this probability, and divides the others by `1 - probability`. "
      "The choice depends only on `seed` and the element's index, so the gradient is `dropout(dy, "
      "probability, seed)`. Raises `InvalidArgumentError` unless the probability is from 0 to 1.",
      dropout, "x"_a, "probability"_a, "seed"_a, nb::kw_only());
  const auto define_draw = [&](const char* name, const char* doc, auto function) {
    define(module, name, doc, function, "shape"_a, "seed"_a, nb::kw_only(), "dtype"_a = "float32",
           "device"_a = nb::none());
  };
  define_draw(
      "uniform",
      "Random numbers in [0, 1). `seed` is an integer or a tensor that holds one, and gives the "
      "same numbers on every device. Raises `TypeError` unless `dtype` is a floating-point type.",
      draw<ops::uniform>);
  define_draw("normal",
              "Normally distributed numbers with mean 0 and variance 1. The parameters and errors "
              "are those of `uniform`.",
              draw<ops::normal>);
  module.def("_count_up", count_up, "count"_a, "device"_a.none());
}

}  // namespace ferry::python
