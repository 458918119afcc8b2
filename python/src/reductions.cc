// Reductions along any axes, which fuse with the formula that they are given.
#include "bindings.h"
#include "call.h"

namespace ferry::python {
namespace {

using Fold = void (*)(const ops::StreamAt&, const ops::Expr&, const AnyView&);

enum class Rule { kSum, kMean, kExtreme, kPosition, kAny, kAll };

struct Reduction {
  const char* name;
  Rule rule;
  Fold fold;
  const char* doc;
};

constexpr Reduction kReductions[] = {
    {"sum", Rule::kSum, ops::sum,
     "The sum along `axis`, by default of all elements. Bools and integers are summed in 64 bits."},
    {"mean", Rule::kMean, ops::mean,
     "The mean along `axis`, by default of all elements. Integers give float64."},
    {"max", Rule::kExtreme, ops::max,
     "The largest value along `axis`, by default of all elements, or NaN if any is NaN. Raises "
     "`InvalidShapeError` if there are no values."},
    {"min", Rule::kExtreme, ops::min,
     "The smallest value along `axis`, by default of all elements, or NaN if any is NaN. Raises "
     "`InvalidShapeError` if there are no values."},
    {"argmax", Rule::kPosition, ops::argmax,
     "The index of the first largest value along `axis`, by default in the flattened tensor. "
     "Raises `InvalidShapeError` if there are no values."},
    {"argmin", Rule::kPosition, ops::argmin,
     "The index of the first smallest value along `axis`, by default in the flattened tensor. "
     "Raises `InvalidShapeError` if there are no values."},
    {"any", Rule::kAny, ops::max,
     "Whether any value along `axis` is nonzero, by default of all elements."},
    {"all", Rule::kAll, ops::min,
     "Whether every value along `axis` is nonzero, by default of all elements."},
};

/// A shape after a reduction, with and without the reduced axes.
struct Reduced {
  Reduced(const char* operation, const Shape& shape, const Axes& axes) {
    const Small<bool, 6> is_reduced = chosen_axes(operation, axes, shape);
    Extents all, rest;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      all.push_back(is_reduced[axis] ? 1 : shape[axis]);
      if (!is_reduced[axis]) rest.push_back(shape[axis]);
      has_no_values |= is_reduced[axis] && shape[axis] == 0;
    }
    with = shape_from(all);
    without = shape_from(rest);
  }

  Shape with, without;
  bool has_no_values = false;
};

DType result_type(Rule rule, DType x) {
  switch (rule) {
    case Rule::kSum:
      return sum_type(x);
    case Rule::kMean:
      return is_floating(x) ? x : DType::kFloat64;
    case Rule::kExtreme:
      return x;
    case Rule::kPosition:
      return DType::kInt64;
    case Rule::kAny:
    case Rule::kAll:
      break;
  }
  return DType::kBool;
}

Result reduce(const Reduction& reduction, Value given, const Axes& axes, DTypeLike dtype,
              bool keepdims, Out out, Place stream) {
  const Rule rule = reduction.rule;
  Call call(reduction.name, out, stream);
  const Operand& x = call.operand(given);
  const Reduced reduced(reduction.name, x.shape(), axes);
  const bool is_test = rule == Rule::kAny || rule == Rule::kAll;
  if (reduced.has_no_values && (rule == Rule::kExtreme || rule == Rule::kPosition)) {
    throw Error(ErrorCode::kInvalidShape,
                reduction.name + (": there are no values in " + to_string(x.shape())));
  }
  const DType type = dtype.is_none() ? result_type(rule, x.dtype()) : dtype_from(dtype);
  const AnyView& result = call.result(type, keepdims ? reduced.with : reduced.without);
  return call.run([&](const Stream& on) {
    if (is_test && reduced.has_no_values) return ops::assign(on, result, rule == Rule::kAll);
    ops::Expr values = is_test ? x.truth() : x.typed(x.dtype());
    // A sum of integers is wide enough as it is.
    if (type != x.dtype() && (!dtype.is_none() || rule == Rule::kMean))
      values = ops::cast(std::move(values), type);
    reduction.fold(on, values, result.reshaped(reduced.with));
  });
}

/// Binds it as a function and as a method, whose parameters are those that `numpy.sum(x)` passes.
template <class Function, class... Parameters>
void define_both(nb::module_& module, TensorClass& tensor, const Reduction& reduction,
                 Function function, const Parameters&... parameters) {
  const auto axis = "axis"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  define(module, reduction.name, reduction.doc, function, "x"_a, axis, nb::kw_only(), parameters...,
         keepdims);
  tensor.def(reduction.name, function, axis, nb::kw_only(), parameters..., keepdims,
             "out"_a = nb::none(), "stream"_a = nb::none(), reduction.doc);
}

}  // namespace

void bind_reductions(nb::module_& module, TensorClass& tensor) {
  for (const Reduction& reduction : kReductions) {
    const Reduction* const own = &reduction;
    if (reduction.rule == Rule::kSum || reduction.rule == Rule::kMean) {
      define_both(
          module, tensor, reduction,
          [own](Value x, const Axes& axes, DTypeLike dtype, bool keepdims, Out out, Place stream) {
            return reduce(*own, x, axes, dtype, keepdims, out, stream);
          },
          "dtype"_a = nb::none());
    } else {
      define_both(module, tensor, reduction,
                  [own](Value x, const Axes& axes, bool keepdims, Out out, Place stream) {
                    return reduce(*own, x, axes, nb::none(), keepdims, out, stream);
                  });
    }
  }
  // For the reductions that are written in Python.
  module.def(
      "_require_number",
      [](const std::string& operation, const Tensor& x) {
        require_number(operation.c_str(), x.dtype());
      },
      "operation"_a, "x"_a);
  module.def("_sum_type", [](const Tensor& x) { return to_string(sum_type(x.dtype())); }, "x"_a);
  const auto method = [&](const char* name, const std::string& parameters, const char* doc) {
    const std::string signature = "(self, " + parameters +
                                  "dtype: object = None, out: Tensor | None = None, stream: Stream "
                                  "| Device | str | None = None) -> Tensor";
    forward(tensor, "ferry._composed", name, signature.c_str(), doc);
  };
  const std::string axes =
      "axis: int | collections.abc.Sequence[int] | None = None, *, keepdims: bool = False, ";
  const std::string spread = axes + "correction: float = 0, ddof: float = 0, ";
  method("prod", axes, "`ferry.prod` of this tensor.");
  method("var", spread, "`ferry.var` of this tensor.");
  method("std", spread, "`ferry.std` of this tensor.");
  method("cumsum", "axis: int | None = None, *, ",
         "`ferry.cumulative_sum` of this tensor. Without an axis it first flattens the tensor, as "
         "NumPy's `cumsum` does.");
}

}  // namespace ferry::python
