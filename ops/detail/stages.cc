#include "ferry/ops/detail/stages.h"

#include <algorithm>
#include <map>
#include <set>

namespace ferry::ops::detail {
namespace {

// These recurse only through steps that follow a fold. Ferry wrote those, and they are few.

void find_first_folds(const Node::Pointer& node, std::set<const Node*>& seen,
                      std::vector<Expr>& found) {
  if (node->stage == 0 || !seen.insert(node.get()).second) return;
  if (is_fold(node->op) && node->stage == 1) return found.push_back(Graph::formula(node));
  for (int i = 0; i < arity(node->op); ++i) find_first_folds(node->operands[i], seen, found);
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
  std::set<const Node*> seen;
  std::vector<Expr> found;
  for (const Result& result : job.results)
    find_first_folds(Graph::pointer(result.formula), seen, found);
  return found;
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
  const std::vector<Expr> folds = first_folds(job);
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
