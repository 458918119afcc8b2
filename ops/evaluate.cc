// Checks a formula, works out its broadcasting, and runs it.
#include <algorithm>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

using detail::is_real;

[[noreturn]] void refuse(ErrorCode code, const char* operation, const char* why,
                         const Expr& expression, const AnyTensor& out) {
  const auto describe = [](const AnyTensor& tensor) {
    return to_string(tensor.dtype()) + ' ' + to_string(tensor.shape());
  };
  std::string inputs;
  for (const AnyTensor& tensor : expression.tensors()) inputs += describe(tensor) + ", ";
  throw Error(code, std::string(operation) + ": " + why + ": " + inputs + "into " + describe(out));
}

/// Empty if `input` does not broadcast to `shape`.
std::optional<std::vector<Formula::Term>> terms_for(const Shape& input, const Shape& shape) {
  if (input.rank() > shape.rank()) return std::nullopt;
  std::vector<Formula::Term> terms;
  std::int64_t divisor = 1;
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= input.rank(); ++back) {
    const std::int64_t extent = input[input.rank() - back];
    const std::int64_t full = shape[shape.rank() - back];
    if (extent != 1 && extent != full) return std::nullopt;
    if (extent != 1 && !terms.empty() && terms.back().divisor * terms.back().extent == divisor) {
      terms.back().extent *= extent;
    } else if (extent != 1) {
      terms.push_back({divisor, extent, stride});
    }
    divisor *= full;
    stride *= extent;
  }
  return terms;
}

Formula plan(const char* operation, const Expr& expression, const Shape& shape, DType dtype,
             const AnyTensor& out, bool maps) {
  Formula formula{expression.code(),         {},    {},
                  expression.numbers(),      dtype, static_cast<std::int64_t>(shape.size()),
                  detail::last_extent(shape)};
  if (!is_real(dtype))
    refuse(ErrorCode::kInvalidArgument, operation, "the type is not float32 or float64", expression,
           out);
  formula.inputs.reserve(expression.tensors().size());
  formula.uses.reserve(expression.tensors().size());
  for (const AnyTensor& tensor : expression.tensors()) {
    const auto known = std::ranges::find_if(formula.inputs, [&](const Formula::Input& input) {
      return input.tensor.aliases(tensor) && input.tensor.shape() == tensor.shape();
    });
    formula.uses.push_back(static_cast<int>(known - formula.inputs.begin()));
    if (known != formula.inputs.end()) continue;
    if (tensor.dtype() != dtype && tensor.dtype() != DType::kInt32)
      refuse(ErrorCode::kInvalidArgument, operation, "the types differ", expression, out);
    auto terms =
        tensor.shape() == shape ? std::vector<Formula::Term>() : terms_for(tensor.shape(), shape);
    if (!terms)
      refuse(ErrorCode::kInvalidShape, operation, "the shapes do not broadcast", expression, out);
    const bool dense = tensor.size() == shape.size();
    if (dense) terms->clear();
    formula.inputs.push_back({tensor, dense, std::move(*terms)});
  }
  for (Formula::Input& input : formula.inputs) {
    if (input.tensor.overlaps(out) && !(maps && input.is_dense && input.tensor.aliases(out)))
      input.tensor = input.tensor.clone();
  }
  return formula;
}

/// `plan` finds the inputs that do not fit it.
Shape broadcast_shape(const Expr& expression) {
  std::vector<std::int64_t> extents;
  for (const AnyTensor& tensor : expression.tensors()) {
    const auto own = tensor.shape().extents();
    if (own.size() > extents.size())
      extents.insert(extents.begin(), own.size() - extents.size(), 1);
    for (std::size_t back = 1; back <= own.size(); ++back) {
      if (own[own.size() - back] != 1) extents[extents.size() - back] = own[own.size() - back];
    }
  }
  return Shape(extents);
}

void reduce(const char* operation, Reduce::Kind kind, const Stream& stream, const Expr& expression,
            const AnyTensor& out) {
  const Shape shape = broadcast_shape(expression);
  DType dtype = out.dtype();
  if (kind == Reduce::Kind::kArgmax) {
    if (dtype != DType::kInt64)
      refuse(ErrorCode::kInvalidArgument, operation, "the result is int64", expression, out);
    const auto real = std::ranges::find_if(expression.tensors(), is_real, &AnyTensor::dtype);
    dtype = real == expression.tensors().end() ? DType::kFloat64 : real->dtype();
  }
  const Formula formula = plan(operation, expression, shape, dtype, out, false);
  auto kept = out.shape().extents();
  if (!kept.empty() && kept.size() == shape.rank() && kept.back() == 1)
    kept = kept.first(kept.size() - 1);
  if (out.shape().rank() != 0 &&
      (shape.rank() == 0 || !std::ranges::equal(kept, shape.extents().first(shape.rank() - 1)))) {
    refuse(ErrorCode::kInvalidShape, operation,
           "the output is neither a scalar nor one value a row", expression, out);
  }
  if (out.size() == 0) return;
  if (formula.size != 0) return run(stream, Reduce{kind, formula, out});
  if (kind != Reduce::Kind::kSum)
    refuse(ErrorCode::kInvalidShape, operation, "there are no values", expression, out);
  assign(stream, out, 0.0);
}

}  // namespace

void assign(const StreamAt& stream, const AnyTensor& out, const Expr& formula) {
  const Formula planned = plan("assign", formula, out.shape(), out.dtype(), out, true);
  if (out.size() != 0) run(stream, Map{planned, out});
}

void sum(const StreamAt& stream, const Expr& formula, const AnyTensor& out) {
  reduce("sum", Reduce::Kind::kSum, stream, formula, out);
}

void max(const StreamAt& stream, const Expr& formula, const AnyTensor& out) {
  reduce("max", Reduce::Kind::kMax, stream, formula, out);
}

void argmax(const StreamAt& stream, const Expr& formula, const AnyTensor& out) {
  reduce("argmax", Reduce::Kind::kArgmax, stream, formula, out);
}

}  // namespace ferry::ops
