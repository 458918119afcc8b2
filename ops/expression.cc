#include "ferry/ops/expression.h"

#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/types.h"

namespace ferry::ops {

using detail::Graph;
using detail::Op;

Expr operator-(Expr x) { return Graph::apply(Op::kNegate, std::move(x)); }
Expr operator+(Expr x, const Expr& y) { return Graph::apply(Op::kAdd, std::move(x), y); }
Expr operator-(Expr x, const Expr& y) { return Graph::apply(Op::kSubtract, std::move(x), y); }
Expr operator*(Expr x, const Expr& y) { return Graph::apply(Op::kMultiply, std::move(x), y); }
Expr operator/(Expr x, const Expr& y) { return Graph::apply(Op::kDivide, std::move(x), y); }

Expr abs(Expr x) { return Graph::apply(Op::kAbs, std::move(x)); }
Expr floor(Expr x) { return Graph::apply(Op::kFloor, std::move(x)); }
Expr sqrt(Expr x) { return Graph::apply(Op::kSqrt, std::move(x)); }
Expr exp(Expr x) { return Graph::apply(Op::kExp, std::move(x)); }
Expr log(Expr x) { return Graph::apply(Op::kLog, std::move(x)); }
Expr sin(Expr x) { return Graph::apply(Op::kSin, std::move(x)); }
Expr cos(Expr x) { return Graph::apply(Op::kCos, std::move(x)); }
Expr tanh(Expr x) { return Graph::apply(Op::kTanh, std::move(x)); }
Expr erf(Expr x) { return Graph::apply(Op::kErf, std::move(x)); }
Expr sigmoid(Expr x) { return Graph::apply(Op::kSigmoid, std::move(x)); }
Expr gelu(Expr x) { return Graph::apply(Op::kGelu, std::move(x)); }

Expr pow(Expr x, const Expr& y) {
  // A general power costs as much as fifty products.
  const detail::Node& exponent = Graph::root(y);
  if (exponent.op == Op::kNumber && exponent.number.real == 2) return x * x;
  if (exponent.op == Op::kNumber && exponent.number.real == 3) return x * x * x;
  return Graph::apply(Op::kPow, std::move(x), y);
}

Expr maximum(Expr x, const Expr& y) { return Graph::apply(Op::kMaximum, std::move(x), y); }
Expr minimum(Expr x, const Expr& y) { return Graph::apply(Op::kMinimum, std::move(x), y); }
Expr less(Expr x, const Expr& y) { return Graph::apply(Op::kLess, std::move(x), y); }
Expr less_equal(Expr x, const Expr& y) { return Graph::apply(Op::kLessEqual, std::move(x), y); }
Expr greater(Expr x, const Expr& y) { return Graph::apply(Op::kLess, y, std::move(x)); }
Expr greater_equal(Expr x, const Expr& y) { return Graph::apply(Op::kLessEqual, y, std::move(x)); }
Expr equal(Expr x, const Expr& y) { return Graph::apply(Op::kEqual, std::move(x), y); }
Expr not_equal(Expr x, const Expr& y) { return Graph::apply(Op::kNotEqual, std::move(x), y); }

Expr select(Expr condition, const Expr& yes, const Expr& no) {
  return Graph::apply(Op::kSelect, std::move(condition), yes, no);
}

Expr column() { return Graph::position(0); }
Expr cast(Expr x, DType dtype) {
  return Graph::cast(std::move(x), detail::stored_of("cast", dtype));
}

Expr uniform(Expr seed) {
  return Graph::apply(Op::kUniform, std::move(seed), Graph::position(detail::kAllAxes));
}
Expr normal(Expr seed) {
  return Graph::apply(Op::kNormal, std::move(seed), Graph::position(detail::kAllAxes));
}

void assign(const StreamAt& stream, const AnyView& out, const Expr& formula) {
  detail::evaluate("assign", stream, out, formula);
}

}  // namespace ferry::ops
