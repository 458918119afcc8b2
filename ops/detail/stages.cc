#include "ferry/ops/detail/stages.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace ferry::ops::detail {
namespace {

// These functions recurse, but only through the steps that follow a fold. Only Ferry's own formulas
// have such steps, and they have few, so the stack cannot overflow.

/// The outermost steps of the first stage that are wanted.
std::vector<Expr> first_steps(const Job& job, const std::function<bool(const Node&)>& is_wanted) {
  std::set<const Node*> seen;
  std::vector<Expr> found;
  const auto visit = [&](const auto& self, const Node::Pointer& node) -> void {
    if (node->stage == 0 || !seen.insert(node.get()).second) return;
    if (node->stage == 1 && is_wanted(*node)) return found.push_back(Graph::formula(node));
    for (int i = 0; i < arity(node->op); ++i) self(self, node->operands[i]);
  };
  for (const Result& result : job.results) visit(visit, Graph::pointer(result.formula));
  return found;
}

bool is_per_row(const Node& node, const Shape& kept) {
  if (is_fold(node.op)) return true;
  if (node.op == Op::kTensor) return node.view().shape() == kept;
  if (node.op == Op::kPosition || node.op == Op::kGather) return false;
  return std::all_of(node.operands.begin(), node.operands.begin() + arity(node.op),
                     [&](const Node::Pointer& operand) { return is_per_row(*operand, kept); });
}

Node::Pointer rewrite(const Node::Pointer& node, std::map<const Node*, Node::Pointer>& done) {
  if (node->stage == 0) return node;
  if (const auto known = done.find(node.get()); known != done.end()) return known->second;
  std::array<Node::Pointer, 3> operands;
  for (int i = 0; i < arity(node->op); ++i) operands[i] = rewrite(node->operands[i], done);
  return done[node.get()] = Graph::pointer(Graph::with_operands(*node, std::move(operands)));
}

}  // namespace

bool only_reduces(const Job& job) {
  return std::ranges::all_of(job.results, [](const Result& result) {
    return result.is_per_row && Graph::root(result.formula).stage <= 1;
  });
}

std::vector<Expr> first_folds(const Job& job) {
  return first_steps(job, [](const Node& node) { return is_fold(node.op); });
}

void evaluate_replacing(const Stream& stream, const Job& job, const Shape& shape,
                        std::span<const Expr> folds, std::span<const Expr> replacements) {
  std::map<const Node*, Node::Pointer> done;
  for (std::size_t i = 0; i < folds.size(); ++i)
    done[&Graph::root(folds[i])] = Graph::pointer(replacements[i]);
  std::vector<Expr> formulas;
  formulas.reserve(job.results.size());
  bool has_folds = false;
  for (const Result& result : job.results) {
    formulas.push_back(Graph::formula(rewrite(Graph::pointer(result.formula), done)));
    has_folds |= Graph::root(formulas.back()).stage > 0;
  }
  // Without folds, the results for rows are a job of their own, over the kept shape.
  std::vector<Result> whole, of_rows;
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    const bool is_per_row = job.results[i].is_per_row;
    (is_per_row && !has_folds ? of_rows : whole)
        .push_back({job.results[i].out, formulas[i], is_per_row && has_folds});
  }
  if (!of_rows.empty()) evaluate(stream, {job.name, *job.kept, of_rows});
  if (!whole.empty()) evaluate(stream, {job.name, shape, whole, has_folds ? job.kept : nullptr});
}

void evaluate_by_stages(const Stream& stream, const Job& job, bool singly) {
  // Steps that depend only on a row's folds are stored with those folds. Otherwise the next job
  // would compute them again for each element.
  const std::vector<Expr> folds =
      singly ? first_folds(job)
             : first_steps(job, [&](const Node& node) { return is_per_row(node, *job.kept); });
  std::vector<AnyView> temporaries;
  std::vector<Result> results;
  temporaries.reserve(folds.size());
  results.reserve(folds.size());
  for (const Expr& fold : folds) {
    const DType dtype = dtype_computed(job.name, fold, job.results[0].out.dtype());
    temporaries.emplace_back(AnyTensor(dtype, *job.kept, "a value for each row"));
    results.push_back({temporaries.back(), fold, true});
  }
  const std::size_t each = singly ? 1 : results.size();
  for (std::size_t first = 0; first < results.size(); first += each)
    evaluate(stream, {job.name, job.shape, std::span(results).subspan(first, each), job.kept});
  const std::vector<Expr> replacements(temporaries.begin(), temporaries.end());
  evaluate_replacing(stream, job, job.shape, folds, replacements);
}

}  // namespace ferry::ops::detail
