// Element-wise formulas that run as one pass over memory, and reductions of them.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/ops/stream_at.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::ops {

/// A formula of tensors and numbers, which broadcast as in NumPy. Making one computes nothing.
/// Inputs may also be int32, and are then converted.
class FERRY_API Expr {
 public:
  enum class Step : char {
    kTensor = 't',
    kNumber = 'n',
    kColumn = 'c',
    kNegate = '~',
    kAbs = 'a',
    kSqrt = 'q',
    kExp = 'e',
    kLog = 'l',
    kTanh = 'h',
    kSigmoid = 's',
    kGelu = 'g',
    kAdd = '+',
    kSubtract = '-',
    kMultiply = '*',
    kDivide = '/',
    kMaximum = 'M',
    kMinimum = 'm',
    kLess = '<',
    kEqual = '=',
    kSelect = '?',
  };

  template <std::derived_from<ferry::detail::TensorBase> Tensor>
  Expr(const Tensor& tensor)
      : code_(1, static_cast<char>(Step::kTensor)), tensors_{AnyTensor(tensor)} {}
  Expr(double number) : code_(1, static_cast<char>(Step::kNumber)), numbers_{number} {}

  /// `Step`s in postfix order. Each kTensor and kNumber takes the next of its list.
  const std::string& code() const noexcept { return code_; }
  const std::vector<AnyTensor>& tensors() const noexcept { return tensors_; }
  const std::vector<double>& numbers() const noexcept { return numbers_; }

 private:
  friend struct Steps;
  Expr() = default;

  std::string code_;
  std::vector<AnyTensor> tensors_;
  std::vector<double> numbers_;
};

FERRY_API Expr operator-(Expr x);
FERRY_API Expr operator+(Expr x, const Expr& y);
FERRY_API Expr operator-(Expr x, const Expr& y);
FERRY_API Expr operator*(Expr x, const Expr& y);
FERRY_API Expr operator/(Expr x, const Expr& y);

FERRY_API Expr abs(Expr x);
FERRY_API Expr sqrt(Expr x);
FERRY_API Expr exp(Expr x);
FERRY_API Expr log(Expr x);
FERRY_API Expr tanh(Expr x);
FERRY_API Expr sigmoid(Expr x);
/// With the tanh approximation, as GPT-2 has it.
FERRY_API Expr gelu(Expr x);
/// NaN if either is.
FERRY_API Expr maximum(Expr x, const Expr& y);
FERRY_API Expr minimum(Expr x, const Expr& y);
/// 1 or 0.
FERRY_API Expr less(Expr x, const Expr& y);
FERRY_API Expr equal(Expr x, const Expr& y);
/// `yes` where `condition` is not 0.
FERRY_API Expr select(Expr condition, const Expr& yes, const Expr& no);
/// Each element's index along the last axis.
FERRY_API Expr column();

/// The formula must broadcast to the shape of `out`.
FERRY_API void assign(const StreamAt& stream, const AnyTensor& out, const Expr& formula);

/// Over everything if `out` has rank 0. Otherwise along the last axis, which `out` lacks or has
/// as 1.
FERRY_API void sum(const StreamAt& stream, const Expr& formula, const AnyTensor& out);
/// NaN counts as the largest. There is no maximum of nothing: that is `kInvalidShape`.
FERRY_API void max(const StreamAt& stream, const Expr& formula, const AnyTensor& out);
/// The first of equals. `out` is int64.
FERRY_API void argmax(const StreamAt& stream, const Expr& formula, const AnyTensor& out);

}  // namespace ferry::ops

namespace ferry::detail {
// Tensors and views derive from a class of this namespace, so `x + y` finds the operators here.
using ops::operator+, ops::operator-, ops::operator*, ops::operator/;
}  // namespace ferry::detail
