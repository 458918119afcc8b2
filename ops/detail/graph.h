// The graph that an `Expr` refers to. Its nodes never change, so formulas and threads share them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "ferry/ops/detail/steps.h"
#include "ferry/ops/expression.h"

namespace ferry::ops::detail {

/// A number in a formula, which has no type until it meets a tensor.
struct Number {
  /// The facts about a number that may affect a formula's types. Its value may not, since that is
  /// passed as an argument of the kernel, and one kernel serves all values.
  enum Trait : std::uint8_t {
    kWhole = 1,
    kNegative = 2,
    kLarge = 4,          // Beyond an int32.
    kHuge = 8,           // Beyond an int64.
    kWrittenAsReal = 16  // Such as 2.0, and not 2.
  };

  static Number of(double value);
  static Number of(std::uint64_t bits, bool is_negative);

  /// The number converted to `type`, in the first bytes of the result.
  std::uint64_t bytes_as(Type type) const;

  double real;
  std::uint64_t whole;  // In two's complement.
  std::uint8_t traits;
};

/// A `kPosition` counts along one axis, numbered from the last as 0, or along one of these sets.
inline constexpr int kAllAxes = -1;
inline constexpr int kFoldedAxes = -2;
/// The axis of a tensor that is not gathered from.
inline constexpr int kNoAxis = -3;

struct Postfix;

struct Node {
  using Pointer = std::shared_ptr<const Node>;

  explicit Node(Op step) noexcept : op(step) {}
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// Of a `kTensor` or `kGather`.
  const AnyView& view() const;

  Op op;
  Stored cast_to = Stored::kBool;
  /// The most folds on a path from here to a leaf.
  std::uint8_t stage = 0;
  /// How many values must be live at once to compute this node, if its most demanding operand is
  /// computed first.
  std::uint8_t need = 1;
  /// The steps that there would be if nothing were shared, up to `UINT32_MAX`.
  std::uint32_t length = 1;
  int axis = kNoAxis;
  Number number{};
  /// Mutable only so that the destructor can take a long chain apart without recursion.
  mutable std::array<Pointer, 3> operands;
  /// What `Expr::code` gives, once it has been asked for.
  mutable std::atomic<const Postfix*> postfix{nullptr};
};

/// Makes nodes, and looks inside `Expr`.
struct Graph {
  /// Throws `kInvalidArgument` if `formula` has been moved from.
  static const Node& root(const Expr& formula);
  static Expr formula(Node::Pointer node) { return Expr(std::move(node)); }

  static Expr apply(Op op, Expr x);
  /// Exported for Python, whose operators have steps that no public function makes.
  FERRY_API static Expr apply(Op op, Expr x, Expr y);
  static Expr apply(Op op, Expr x, Expr y, Expr z);
  static Expr cast(Expr x, Stored to);
  static Expr position(int axis);
  /// `axis` is numbered from the last as 0. An index out of range gives NaN, or an integer 0.
  static Expr gather(const AnyView& x, int axis, Expr index);
  /// `op` is any fold. It runs along the axes that the job folds.
  static Expr fold(Op op, Expr x);
  /// A copy of the node `like`, which must not be a leaf, with `operands` in place of its own.
  static Expr with_operands(const Node& like, std::array<Node::Pointer, 3> operands);
  static const Node::Pointer& pointer(const Expr& formula) { return formula.node_; }

 private:
  static Expr finish(std::shared_ptr<Node> node, std::array<Node::Pointer, 3> operands);
};

}  // namespace ferry::ops::detail
