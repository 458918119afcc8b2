#include "ferry/ops/expression.h"

namespace ferry::ops {

using Step = Expr::Step;

struct Steps {
  static Expr apply(Step step, Expr first, std::initializer_list<const Expr*> others = {}) {
    for (const Expr* other : others) {
      first.code_ += other->code_;
      first.tensors_.insert(first.tensors_.end(), other->tensors_.begin(), other->tensors_.end());
      first.numbers_.insert(first.numbers_.end(), other->numbers_.begin(), other->numbers_.end());
    }
    first.code_ += static_cast<char>(step);
    return first;
  }

  static Expr column() { return apply(Step::kColumn, Expr()); }
};

Expr operator-(Expr x) { return Steps::apply(Step::kNegate, std::move(x)); }
Expr operator+(Expr x, const Expr& y) { return Steps::apply(Step::kAdd, std::move(x), {&y}); }
Expr operator-(Expr x, const Expr& y) { return Steps::apply(Step::kSubtract, std::move(x), {&y}); }
Expr operator*(Expr x, const Expr& y) { return Steps::apply(Step::kMultiply, std::move(x), {&y}); }
Expr operator/(Expr x, const Expr& y) { return Steps::apply(Step::kDivide, std::move(x), {&y}); }
Expr abs(Expr x) { return Steps::apply(Step::kAbs, std::move(x)); }
Expr sqrt(Expr x) { return Steps::apply(Step::kSqrt, std::move(x)); }
Expr exp(Expr x) { return Steps::apply(Step::kExp, std::move(x)); }
Expr log(Expr x) { return Steps::apply(Step::kLog, std::move(x)); }
Expr tanh(Expr x) { return Steps::apply(Step::kTanh, std::move(x)); }
Expr sigmoid(Expr x) { return Steps::apply(Step::kSigmoid, std::move(x)); }
Expr gelu(Expr x) { return Steps::apply(Step::kGelu, std::move(x)); }
Expr maximum(Expr x, const Expr& y) { return Steps::apply(Step::kMaximum, std::move(x), {&y}); }
Expr minimum(Expr x, const Expr& y) { return Steps::apply(Step::kMinimum, std::move(x), {&y}); }
Expr less(Expr x, const Expr& y) { return Steps::apply(Step::kLess, std::move(x), {&y}); }
Expr equal(Expr x, const Expr& y) { return Steps::apply(Step::kEqual, std::move(x), {&y}); }
Expr column() { return Steps::column(); }

Expr select(Expr condition, const Expr& yes, const Expr& no) {
  return Steps::apply(Step::kSelect, std::move(condition), {&yes, &no});
}

}  // namespace ferry::ops
