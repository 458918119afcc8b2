#include "ferry/ops/detail/graph.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "ferry/framework/error.h"
#include "ferry/ops/detail/postfix.h"

namespace ferry::ops {
namespace detail {
namespace {

struct ViewNode : Node {
  ViewNode(Op step, const ferry::detail::HandleBase& handle) : Node(step), elements(handle) {}

  AnyView elements;
};

[[noreturn]] void refuse_empty() {
  throw Error(ErrorCode::kInvalidArgument, "a formula was used after it had been moved from");
}

Node::Pointer number_node(Number number) {
  auto node = std::make_shared<Node>(Op::kNumber);
  node->number = number;
  return node;
}

template <class T>
std::uint64_t bytes_of(T value) {
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, &value, sizeof value);
  return bytes;
}

}  // namespace

Number Number::of(double value) {
  // Every double beyond 2^53 is whole, only because it has no digits left for a fraction, so it
  // does not count as an integer. Nor does -0, which would lose its sign.
  if (!(std::abs(value) <= 0x1p53) || value != std::trunc(value) ||
      (value == 0 && std::signbit(value)))
    return {value, 0, kWrittenAsReal};
  Number number = of(static_cast<std::uint64_t>(static_cast<std::int64_t>(value)), value < 0);
  number.traits |= kWrittenAsReal;
  return number;
}

Number Number::of(std::uint64_t bits, bool is_negative) {
  const std::uint64_t size = is_negative ? -bits : bits;
  return {is_negative ? -static_cast<double>(size) : static_cast<double>(size), bits,
          static_cast<std::uint8_t>(kWhole | (is_negative ? kNegative : 0) |
                                    (size > INT32_MAX ? kLarge : 0) |
                                    (!is_negative && size > INT64_MAX ? kHuge : 0))};
}

std::uint64_t Number::bytes_as(Type type) const {
  switch (type) {
    case Type::kBool:
      return bytes_of(real != 0);
    case Type::kFloat:
      return bytes_of(static_cast<float>(real));
    case Type::kDouble:
      return bytes_of(real);
    case Type::kInt:
    case Type::kUInt:
      break;
  }
  return whole;
}

Node::~Node() {
  if (const Postfix* const made = postfix.load(std::memory_order_relaxed)) [[unlikely]]
    delete made;
  // A sum of a million terms is a chain of a million nodes, which recursion could not free. So
  // beyond some depth, operands are left for the outermost destructor.
  constexpr int kDeepest = 64;
  struct Freeing {
    int depth;
    std::vector<Pointer>* later;
  };
  static thread_local constinit Freeing thread_state{0, nullptr};
  if (!operands[0]) return;
  Freeing& state = thread_state;
  if (state.depth == kDeepest) {
    std::ranges::move(operands, std::back_inserter(*state.later));
    return;
  }
  std::vector<Pointer> later;
  if (state.depth++ == 0) state.later = &later;
  for (Pointer& operand : operands) operand.reset();
  while (!later.empty()) {
    const Pointer next = std::move(later.back());
    later.pop_back();
  }
  if (--state.depth == 0) state.later = nullptr;
}

const AnyView& Node::view() const { return static_cast<const ViewNode*>(this)->elements; }

const Node& Graph::root(const Expr& formula) {
  if (!formula.node_) refuse_empty();
  return *formula.node_;
}

Expr Graph::finish(std::shared_ptr<Node> node, std::array<Node::Pointer, 3> operands) {
  int need = 0;
  std::uint64_t length = 1;
  for (int i = 0; i < arity(node->op); ++i) {
    if (!operands[i]) refuse_empty();
    node->stage = std::max(node->stage, operands[i]->stage);
    length += operands[i]->length;
    need = operands[i]->need == need ? need + 1 : std::max<int>(need, operands[i]->need);
  }
  node->stage += is_fold(node->op);
  node->need = static_cast<std::uint8_t>(std::min(need, 255));
  node->length = static_cast<std::uint32_t>(std::min<std::uint64_t>(length, UINT32_MAX));
  node->operands = std::move(operands);
  return Expr(std::move(node));
}

Expr Graph::apply(Op op, Expr x) {
  return finish(std::make_shared<Node>(op), {std::move(x.node_)});
}

Expr Graph::apply(Op op, Expr x, Expr y) {
  return finish(std::make_shared<Node>(op), {std::move(x.node_), std::move(y.node_)});
}

Expr Graph::apply(Op op, Expr x, Expr y, Expr z) {
  return finish(std::make_shared<Node>(op),
                {std::move(x.node_), std::move(y.node_), std::move(z.node_)});
}

Expr Graph::cast(Expr x, Stored to) {
  auto node = std::make_shared<Node>(Op::kCast);
  node->cast_to = to;
  return finish(std::move(node), {std::move(x.node_)});
}

Expr Graph::position(int axis) {
  auto node = std::make_shared<Node>(Op::kPosition);
  node->axis = axis;
  return Expr(std::move(node));
}

Expr Graph::gather(const AnyView& x, int axis, Expr index) {
  auto node = std::make_shared<ViewNode>(Op::kGather, x);
  node->axis = axis;
  return finish(std::move(node), {std::move(index.node_)});
}

Expr Graph::fold(Op op, Expr x) {
  return finds_position(op) ? apply(op, std::move(x), position(kFoldedAxes))
                            : apply(op, std::move(x));
}

Expr Graph::with_operands(const Node& like, std::array<Node::Pointer, 3> operands) {
  const std::shared_ptr<Node> node = like.op == Op::kGather
                                         ? std::make_shared<ViewNode>(like.op, like.view())
                                         : std::make_shared<Node>(like.op);
  node->cast_to = like.cast_to;
  node->axis = like.axis;
  return finish(node, std::move(operands));
}

}  // namespace detail

Expr::Expr(const ferry::detail::HandleBase& elements, std::nullptr_t)
    : node_(std::make_shared<detail::ViewNode>(detail::Op::kTensor, elements)) {}

Expr::Expr(double number) : node_(detail::number_node(detail::Number::of(number))) {}

Expr::Expr(std::uint64_t bits, bool is_negative)
    : node_(detail::number_node(detail::Number::of(bits, is_negative))) {}

}  // namespace ferry::ops
