// Element-wise formulas that run as one pass over memory, and reductions of them.
//
// Every function here that takes a `stream` is an operation: ops.h says when it blocks, what it
// throws and which types it takes. The functions that return an `Expr` follow the rule in the
// comment of that class.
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

/// An element-wise formula of tensors, views and numbers, which broadcast as in NumPy. Making a
/// formula computes nothing: `assign` or a reduction does that, from the values that the tensors
/// have then. A formula holds a handle to each of its tensors, and a copy is cheap. A part that is
/// used twice is computed once.
///
/// Elements may be bool, any integer, float16, bfloat16, float32 or float64, in any mix. Integers
/// compute in 64 bits and the 16-bit floats in float32; docs/operations.md has the rules.
///
/// No member of this class blocks, and nor does any function of `ferry::ops` that returns an
/// `Expr`. Unless they say otherwise, they throw only `kInvalidArgument`, for an `Expr` that has
/// been moved from. Shapes and types are checked later, by the operation that is given the formula.
class FERRY_API Expr {
 public:
  /// The characters of `code`. Only a backend that implements `Map` or `Reduce` needs them. A step
  /// takes its operands from a stack, and pushes its result.
  enum class Step : char {
    kTensor = 't',    ///< Pushes the next of `tensors`.
    kNumber = 'n',    ///< Pushes the next of `numbers`.
    kColumn = 'c',    ///< Pushes `column()`.
    kNegate = '~',    ///< `-x`
    kAbs = 'a',       ///< `abs(x)`
    kSqrt = 'q',      ///< `sqrt(x)`
    kExp = 'e',       ///< `exp(x)`
    kLog = 'l',       ///< `log(x)`
    kTanh = 'h',      ///< `tanh(x)`
    kSigmoid = 's',   ///< `sigmoid(x)`
    kGelu = 'g',      ///< `gelu(x)`
    kAdd = '+',       ///< `x + y`
    kSubtract = '-',  ///< `x - y`, where `y` is on top of the stack.
    kMultiply = '*',  ///< `x * y`
    kDivide = '/',    ///< `x / y`
    kMaximum = 'M',   ///< `maximum(x, y)`
    kMinimum = 'm',   ///< `minimum(x, y)`
    kLess = '<',      ///< `less(x, y)`
    kEqual = '=',     ///< `equal(x, y)`
    kSelect = '?',    ///< `select(condition, yes, no)`
  };

  /// The elements of any tensor or view.
  template <std::derived_from<ferry::detail::HandleBase> Tensor>
  Expr(const Tensor& tensor) : Expr(tensor, nullptr) {}
  /// The same number for every element.
  Expr(double number);
  /// The same integer for every element. It keeps all 64 bits, which a double could not.
  template <std::integral Integer>
  Expr(Integer number) : Expr(static_cast<std::uint64_t>(number), number < Integer()) {}

  ///@{
  /// The formula as `Step`s in postfix order, with shared parts written out each time: `x * 2 + y`
  /// is `tn*t+`. Each `kTensor` stands for the next of `tensors`, and each `kNumber` for the next
  /// of `numbers`.
  ///
  /// All three throw `kUnsupported` if the formula has a function that `Step` does not name, a view
  /// that is not dense, or over 2^26 steps.
  const std::string& code() const;
  const std::vector<AnyTensor>& tensors() const;
  const std::vector<double>& numbers() const;
  ///@}

 private:
  friend struct detail::Graph;
  Expr(const ferry::detail::HandleBase& elements, std::nullptr_t);
  Expr(std::uint64_t bits, bool is_negative);
  explicit Expr(std::shared_ptr<const detail::Node> node) noexcept : node_(std::move(node)) {}

  std::shared_ptr<const detail::Node> node_;
};

///@{
/// Element-wise arithmetic. Either side may be a tensor, a view, a number or a formula.
FERRY_API Expr operator-(Expr x);
FERRY_API Expr operator+(Expr x, const Expr& y);
FERRY_API Expr operator-(Expr x, const Expr& y);
FERRY_API Expr operator*(Expr x, const Expr& y);
///@}

/// Element-wise division. It never rounds to an integer: 1 / 2 is 0.5.
FERRY_API Expr operator/(Expr x, const Expr& y);

/// The absolute value of each element.
FERRY_API Expr abs(Expr x);

/// Each element rounded down to a whole number.
FERRY_API Expr floor(Expr x);

/// The square root of each element.
FERRY_API Expr sqrt(Expr x);

/// Each element of `x` to the power `y`.
FERRY_API Expr pow(Expr x, const Expr& y);

/// e to the power of each element.
FERRY_API Expr exp(Expr x);

/// The natural logarithm of each element.
FERRY_API Expr log(Expr x);

/// The sine of each element, which is in radians.
FERRY_API Expr sin(Expr x);

/// The cosine of each element, which is in radians.
FERRY_API Expr cos(Expr x);

/// The hyperbolic tangent of each element.
FERRY_API Expr tanh(Expr x);

/// The error function of each element.
FERRY_API Expr erf(Expr x);

/// `1 / (1 + exp(-x))` for each element.
FERRY_API Expr sigmoid(Expr x);

/// GELU of each element, with the tanh approximation that GPT-2 uses.
FERRY_API Expr gelu(Expr x);

/// The larger of each pair of elements, or NaN if either is NaN.
FERRY_API Expr maximum(Expr x, const Expr& y);

/// The smaller of each pair of elements, or NaN if either is NaN.
FERRY_API Expr minimum(Expr x, const Expr& y);

///@{
/// Compares each pair of elements. The result is true or false, which arithmetic takes as 1 or 0.
FERRY_API Expr less(Expr x, const Expr& y);
FERRY_API Expr less_equal(Expr x, const Expr& y);
FERRY_API Expr greater(Expr x, const Expr& y);
FERRY_API Expr greater_equal(Expr x, const Expr& y);
FERRY_API Expr equal(Expr x, const Expr& y);
FERRY_API Expr not_equal(Expr x, const Expr& y);
///@}

/// `yes` where `condition` is not 0, and `no` elsewhere.
FERRY_API Expr select(Expr condition, const Expr& yes, const Expr& no);

/// Each element's index along the last axis.
FERRY_API Expr column();

/// What `x` would be if it were stored as `dtype`. A floating-point number becomes an integer by
/// rounding towards zero and stopping at the type's limits, with NaN as 0. An integer that does not
/// fit wraps around.
///
/// Throws `kInvalidArgument` if formulas do not take `dtype`.
FERRY_API Expr cast(Expr x, DType dtype);

///@{
/// Random numbers: `uniform` in [0, 1), and `normal` with mean 0 and variance 1. Each depends only
/// on the seed and on the element's row-major index, and has the same bits on every backend. The
/// seed is an integer, or a tensor that holds an integer.
FERRY_API Expr uniform(Expr seed);
FERRY_API Expr normal(Expr seed);
///@}

/// Computes `formula` into `out`, which may have any type that formulas take. The formula must
/// broadcast to the shape of `out`, and is cast to its type. It may read `out`, or anything that
/// overlaps `out`, and sees the values from before the call.
///
/// This and the reductions below also throw `kInvalidArgument` for a formula that mixes uint64 with
/// a signed integer, or has a floating-point seed.
FERRY_API void assign(const StreamAt& stream, const AnyView& out, const Expr& formula);

/// Sums `formula` into `out`. Both may have any type that formulas take.
///
/// For this and every other reduction, the shape of `out` chooses the axes to reduce. For a formula
/// of [m, n]:
///
/// - An axis of extent 1 is reduced, so an `out` of [1, n] gets a value for each column.
/// - An `out` that lacks only the last axis, here [m], gets a value for each row.
/// - An `out` of rank 0 gets one value for everything.
///
/// Any other shape is `kInvalidShape`.
FERRY_API void sum(const StreamAt& stream, const Expr& formula, const AnyView& out);

/// The mean of `formula` over the axes that `out` chooses, as for `sum`. The mean of no values is
/// NaN. Throws `kInvalidArgument` unless `out` is floating-point.
FERRY_API void mean(const StreamAt& stream, const Expr& formula, const AnyView& out);

///@{
/// The largest or smallest value of `formula` over the axes that `out` chooses, as for `sum`. The
/// result is NaN if any value is. Throws `kInvalidShape` if a reduced axis is empty.
FERRY_API void max(const StreamAt& stream, const Expr& formula, const AnyView& out);
FERRY_API void min(const StreamAt& stream, const Expr& formula, const AnyView& out);
///@}

///@{
/// The position of the value that `max` or `min` would give, as a row-major index over the reduced
/// axes. Of equal values, the first counts.
///
/// Throws `kInvalidShape` if a reduced axis is empty, and `kInvalidArgument` unless `out` is int64,
/// or is int32 and can hold every position.
FERRY_API void argmax(const StreamAt& stream, const Expr& formula, const AnyView& out);
FERRY_API void argmin(const StreamAt& stream, const Expr& formula, const AnyView& out);
///@}

}  // namespace ferry::ops

namespace ferry::detail {
// Tensors and views derive from a class of this namespace, so `x + y` finds the operators here.
using ops::operator+, ops::operator-, ops::operator*, ops::operator/;
}  // namespace ferry::detail
