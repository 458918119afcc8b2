// Element-wise formulas that run as one pass over memory, and reductions of them.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/ops/stream_at.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::ops {

namespace detail {
struct Graph;
struct Node;
}  // namespace detail

/// A formula of tensors, views and numbers, which broadcast as in NumPy. Making one computes
/// nothing, and a copy is cheap. A part that is used twice is computed once.
///
/// Elements may be bool, any integer, float16, bfloat16, float32 or float64, in any mix. Integers
/// compute in 64 bits and the 16-bit floats in float32; docs/operations.md has the rules.
class FERRY_API Expr {
 public:
  /// The steps that `code` can show.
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

  template <std::derived_from<ferry::detail::HandleBase> Tensor>
  Expr(const Tensor& tensor) : Expr(tensor, nullptr) {}
  Expr(double number);
  /// Keeps all 64 bits, which a double could not.
  template <std::integral Integer>
  Expr(Integer number) : Expr(static_cast<std::uint64_t>(number), number < Integer()) {}

  /// `Step`s in postfix order, with shared parts written out. Each kTensor and kNumber takes the
  /// next of its list. These throw `kUnsupported` for a formula with any other step, or with a view
  /// that is not dense.
  const std::string& code() const;
  const std::vector<AnyTensor>& tensors() const;
  const std::vector<double>& numbers() const;

 private:
  friend struct detail::Graph;
  Expr(const ferry::detail::HandleBase& elements, std::nullptr_t);
  Expr(std::uint64_t bits, bool is_negative);
  explicit Expr(std::shared_ptr<const detail::Node> node) noexcept : node_(std::move(node)) {}

  std::shared_ptr<const detail::Node> node_;
};

FERRY_API Expr operator-(Expr x);
FERRY_API Expr operator+(Expr x, const Expr& y);
FERRY_API Expr operator-(Expr x, const Expr& y);
FERRY_API Expr operator*(Expr x, const Expr& y);
/// Never rounds to an integer: 1 / 2 is 0.5.
FERRY_API Expr operator/(Expr x, const Expr& y);

FERRY_API Expr abs(Expr x);
FERRY_API Expr floor(Expr x);
FERRY_API Expr sqrt(Expr x);
FERRY_API Expr pow(Expr x, const Expr& y);
FERRY_API Expr exp(Expr x);
FERRY_API Expr log(Expr x);
FERRY_API Expr sin(Expr x);
FERRY_API Expr cos(Expr x);
FERRY_API Expr tanh(Expr x);
FERRY_API Expr erf(Expr x);
FERRY_API Expr sigmoid(Expr x);
/// With the tanh approximation, as GPT-2 has it.
FERRY_API Expr gelu(Expr x);
/// NaN if either is.
FERRY_API Expr maximum(Expr x, const Expr& y);
FERRY_API Expr minimum(Expr x, const Expr& y);
/// True or false, which arithmetic takes as 1 or 0.
FERRY_API Expr less(Expr x, const Expr& y);
FERRY_API Expr less_equal(Expr x, const Expr& y);
FERRY_API Expr greater(Expr x, const Expr& y);
FERRY_API Expr greater_equal(Expr x, const Expr& y);
FERRY_API Expr equal(Expr x, const Expr& y);
FERRY_API Expr not_equal(Expr x, const Expr& y);
/// `yes` where `condition` is not 0.
FERRY_API Expr select(Expr condition, const Expr& yes, const Expr& no);
/// Each element's index along the last axis.
FERRY_API Expr column();

/// What `x` would be if it were stored as `dtype`. A floating-point number becomes an integer by
/// rounding towards zero and stopping at the type's limits, with NaN as 0. An integer wraps around.
FERRY_API Expr cast(Expr x, DType dtype);

/// Random numbers: in [0, 1), and with mean 0 and variance 1. Each depends only on the seed and on
/// the element's row-major index, and has the same bits on every backend. The seed is an integer,
/// or a tensor that holds one.
FERRY_API Expr uniform(Expr seed);
FERRY_API Expr normal(Expr seed);

/// The formula must broadcast to the shape of `out`, and is cast to its type. It may read `out`, or
/// anything that overlaps it, and sees the values from before.
FERRY_API void assign(const StreamAt& stream, const AnyView& out, const Expr& formula);

/// A reduction runs over the axes for which `out` has the extent 1: of [m, n], an `out` of [1, n]
/// gets a value for each column. It runs over everything if `out` has rank 0, and along the last
/// axis if `out` lacks only that.
FERRY_API void sum(const StreamAt& stream, const Expr& formula, const AnyView& out);
/// `out` is floating-point. The mean of nothing is NaN.
FERRY_API void mean(const StreamAt& stream, const Expr& formula, const AnyView& out);
/// NaN wins over every number. There is no maximum of nothing: that is `kInvalidShape`.
FERRY_API void max(const StreamAt& stream, const Expr& formula, const AnyView& out);
FERRY_API void min(const StreamAt& stream, const Expr& formula, const AnyView& out);
/// The first of equals, as a row-major index over the reduced axes. `out` is int64 or int32.
FERRY_API void argmax(const StreamAt& stream, const Expr& formula, const AnyView& out);
FERRY_API void argmin(const StreamAt& stream, const Expr& formula, const AnyView& out);

}  // namespace ferry::ops

namespace ferry::detail {
// Tensors and views derive from a class of this namespace, so `x + y` finds the operators here.
using ops::operator+, ops::operator-, ops::operator*, ops::operator/;
}  // namespace ferry::detail
