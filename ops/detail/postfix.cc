#include "ferry/ops/detail/postfix.h"

#include <algorithm>

#include "ferry/framework/error.h"

namespace ferry::ops {
namespace detail {
namespace {

using Step = Expr::Step;
using Pair = std::pair<Step, Op>;

constexpr Pair kSteps[] = {{Step::kTensor, Op::kTensor},     {Step::kNumber, Op::kNumber},
                           {Step::kColumn, Op::kPosition},   {Step::kNegate, Op::kNegate},
                           {Step::kAbs, Op::kAbs},           {Step::kSqrt, Op::kSqrt},
                           {Step::kExp, Op::kExp},           {Step::kLog, Op::kLog},
                           {Step::kTanh, Op::kTanh},         {Step::kSigmoid, Op::kSigmoid},
                           {Step::kGelu, Op::kGelu},         {Step::kAdd, Op::kAdd},
                           {Step::kSubtract, Op::kSubtract}, {Step::kMultiply, Op::kMultiply},
                           {Step::kDivide, Op::kDivide},     {Step::kMaximum, Op::kMaximum},
                           {Step::kMinimum, Op::kMinimum},   {Step::kLess, Op::kLess},
                           {Step::kEqual, Op::kEqual},       {Step::kSelect, Op::kSelect}};

bool append(const Node& node, Postfix& postfix) {
  const Pair* const pair = std::ranges::find(kSteps, node.op, &Pair::second);
  if (pair == std::end(kSteps) || (node.op == Op::kPosition && node.axis != 0)) return false;
  postfix.code += static_cast<char>(pair->first);
  if (node.op == Op::kTensor) {
    if (!node.view().is_dense()) return false;
    postfix.tensors.push_back(AnyTensor::from_dense(node.view()));
  }
  if (node.op == Op::kNumber) postfix.numbers.push_back(node.number.real);
  return true;
}

/// Threads that ask at once each make it, and all use the first.
const Postfix& postfix_in(const Expr& formula) {
  constexpr std::uint32_t kMostSteps = 1 << 26;
  const Node& root = Graph::root(formula);
  const Postfix* known = root.postfix;
  if (known) return *known;
  std::optional<Postfix> postfix = postfix_of(root, kMostSteps);
  if (!postfix) {
    throw Error(ErrorCode::kUnsupported,
                "the formula has no postfix code: it has a strided view, a step that Expr::Step "
                "does not name, or over 2^26 steps when written out");
  }
  auto made = std::make_unique<Postfix>(std::move(*postfix));
  return root.postfix.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace

std::optional<Postfix> postfix_of(const Node& root, std::uint32_t most_steps) {
  if (root.length > most_steps) return std::nullopt;
  Postfix postfix;
  std::vector<std::pair<const Node*, int>> path{{&root, 0}};
  while (!path.empty()) {
    auto& [node, next] = path.back();
    if (next < arity(node->op)) {
      const Node* const operand = node->operands[next++].get();
      path.emplace_back(operand, 0);
      continue;
    }
    if (!append(*node, postfix)) return std::nullopt;
    path.pop_back();
  }
  return postfix;
}

Expr from_postfix(std::string_view code, const std::function<Expr()>& next_tensor,
                  std::span<const double> numbers, const Expr& column) {
  const auto require = [&](bool holds) {
    if (!holds)
      throw Error(ErrorCode::kInvalidArgument, "'" + std::string(code) + "' is not a formula");
  };
  std::vector<Expr> stack;
  for (const char step : code) {
    const Pair* const pair = std::ranges::find(kSteps, static_cast<Step>(step), &Pair::first);
    require(pair != std::end(kSteps) && std::ssize(stack) >= arity(pair->second));
    const Op op = pair->second;
    if (op == Op::kNumber) {
      require(!numbers.empty());
      stack.emplace_back(numbers.front());
      numbers = numbers.subspan(1);
    } else if (arity(op) == 0) {
      stack.push_back(op == Op::kTensor ? next_tensor() : column);
    } else {
      const auto x = stack.end() - arity(op);
      *x = arity(op) == 1   ? Graph::apply(op, *x)
           : arity(op) == 2 ? Graph::apply(op, x[0], x[1])
                            : Graph::apply(op, x[0], x[1], x[2]);
      stack.erase(x + 1, stack.end());
    }
  }
  require(stack.size() == 1);
  return stack.back();
}

}  // namespace detail

const std::string& Expr::code() const { return detail::postfix_in(*this).code; }
const std::vector<AnyTensor>& Expr::tensors() const { return detail::postfix_in(*this).tensors; }
const std::vector<double>& Expr::numbers() const { return detail::postfix_in(*this).numbers; }

}  // namespace ferry::ops
