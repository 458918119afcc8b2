#include "ferry/ops/detail/listing.h"

#include <algorithm>

#include "ferry/ops/detail/types.h"

namespace ferry::ops::detail {

static_assert(std::has_unique_object_representations_v<Listing::Step>);

Listing::Listing(const Job& job) : name(job.name) {
  for (const Result& result : job.results)
    add_output(add(result.formula), result.out.dtype(), result.is_per_row);
}

std::int32_t Listing::add(const Expr& formula) {
  struct Visit {
    const Node* node;
    bool is_shared;
    int current = 0;  // The operand that is being listed.
    std::array<std::int32_t, 3> operands{-1, -1, -1};
  };
  const Node& root = Graph::root(formula);
  const bool is_shared = Graph::pointer(formula).use_count() > 1;
  if (const std::int32_t known = is_shared ? find_shared(&root) : -1; known >= 0) return known;
  // A chain can be too long for recursion.
  Small<Visit, 24> path{{&root, is_shared}};
  for (;;) {
    Visit& visit = path.back();
    // The operand with the largest `Node::need` is listed first, so that few values are live at
    // once.
    int next = -1;
    for (int i = 0; i < arity(visit.node->op); ++i) {
      const auto& operands = visit.node->operands;
      if (visit.operands[i] < 0 && (next < 0 || operands[i]->need > operands[next]->need)) next = i;
    }
    if (next < 0) {
      const std::int32_t step = list(*visit.node, visit.operands);
      if (visit.is_shared) remember_shared(visit.node, step);
      path.pop_back();
      if (path.empty()) return step;
      path.back().operands[path.back().current] = step;
      continue;
    }
    const Node::Pointer& operand = visit.node->operands[next];
    if (arity(operand->op) == 0) {
      visit.operands[next] = list(*operand, {-1, -1, -1});
      continue;
    }
    const bool has_other_users = operand.use_count() > 1;
    visit.operands[next] = has_other_users ? find_shared(operand.get()) : -1;
    visit.current = next;
    if (visit.operands[next] < 0) path.push_back({operand.get(), has_other_users});
  }
}

void Listing::add_output(std::int32_t step, DType dtype, bool is_per_row) {
  steps.push_back({.op = Op::kCast,
                   .detail = static_cast<std::uint8_t>(stored_of(name, dtype)),
                   .is_output = true,
                   .is_per_row = is_per_row,
                   .operands = {step, -1, -1}});
}

std::int32_t Listing::list(const Node& node, const std::array<std::int32_t, 3>& operands) {
  Step step{.op = node.op, .operands = operands};
  if (node.op == Op::kTensor || node.op == Op::kGather) {
    step.detail = static_cast<std::uint8_t>(stored_of(name, node.view().dtype()));
    step.slot = slot_for({&node.view(), node.axis});
  } else if (node.op == Op::kPosition) {
    step.slot = slot_for({nullptr, node.axis});
  } else if (node.op == Op::kNumber) {
    step.detail = node.number.traits;
    step.slot = static_cast<std::int32_t>(numbers.size());
    numbers.push_back(&node.number);
  } else if (node.op == Op::kCast) {
    step.detail = static_cast<std::uint8_t>(node.cast_to);
  }
  steps.push_back(step);
  return static_cast<std::int32_t>(steps.size()) - 1;
}

std::int32_t Listing::slot_for(Input input) {
  // To list an input twice costs only a second load, so the search need not go far back.
  constexpr std::ptrdiff_t kFurthest = 32;
  const auto count = std::ssize(inputs);
  for (std::ptrdiff_t i = std::max<std::ptrdiff_t>(0, count - kFurthest); i < count; ++i) {
    const AnyView* const view = inputs[i].view;
    if (inputs[i].axis == input.axis &&
        (view == input.view || (view && input.view && view->aliases(*input.view) &&
                                view->shape() == input.view->shape())))
      return static_cast<std::int32_t>(i);
  }
  inputs.push_back(input);
  return static_cast<std::int32_t>(count);
}

std::int32_t Listing::find_shared(const Node* node) const {
  for (const auto& [known, step] : shared_) {
    if (known == node) return step;
  }
  const auto found = more_shared_.find(node);
  return found == more_shared_.end() ? -1 : found->second;
}

void Listing::remember_shared(const Node* node, std::int32_t step) {
  if (shared_.size() < shared_.static_capacity) {
    shared_.emplace_back(node, step);
  } else {
    more_shared_.emplace(node, step);
  }
}

}  // namespace ferry::ops::detail
