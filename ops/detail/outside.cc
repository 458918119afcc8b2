#include "ferry/ops/detail/outside.h"

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/postfix.h"
#include "ferry/ops/detail/stages.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::detail {
namespace {

thread_local constinit int own_scopes = 0;

std::vector<Formula::Term> terms_for(const Shape& input, const Shape& shape) {
  std::vector<Formula::Term> terms;
  std::int64_t divisor = 1;
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= input.rank(); ++back) {
    const std::int64_t extent = input[input.rank() - back];
    if (extent != 1 && !terms.empty() && terms.back().divisor * terms.back().extent == divisor) {
      terms.back().extent *= extent;
    } else if (extent != 1) {
      terms.push_back({divisor, extent, stride});
    }
    divisor *= shape[shape.rank() - back];
    stride *= extent;
  }
  return terms;
}

/// Empty if `Formula` cannot express it. An argmax computes in the type of its tensors.
std::optional<Formula> formula_of(const Node& root, const Shape& shape, const AnyView& out, Op op) {
  // Written out, a formula with shared steps can be far longer than it is worth offering.
  constexpr std::uint32_t kMostSteps = 1 << 18;
  std::optional<Postfix> postfix = postfix_of(root, kMostSteps);
  if (!postfix || !out.is_dense()) return std::nullopt;
  DType dtype = out.dtype();
  if (op == Op::kArgmax) {
    if (dtype != DType::kInt64) return std::nullopt;
    const auto real = std::ranges::find_if(postfix->tensors, Reals::has, &AnyTensor::dtype);
    dtype = real == postfix->tensors.end() ? DType::kFloat64 : real->dtype();
  }
  if (!Reals::has(dtype)) return std::nullopt;
  Formula formula{std::move(postfix->code),    {},    {},
                  std::move(postfix->numbers), dtype, static_cast<std::int64_t>(shape.size()),
                  last_extent(shape)};
  for (const AnyTensor& tensor : postfix->tensors) {
    if (tensor.dtype() != dtype && tensor.dtype() != DType::kInt32) return std::nullopt;
    const auto known = std::ranges::find_if(formula.inputs, [&](const Formula::Input& input) {
      return input.tensor.aliases(tensor) && input.tensor.shape() == tensor.shape();
    });
    formula.uses.push_back(static_cast<int>(known - formula.inputs.begin()));
    if (known != formula.inputs.end()) continue;
    const bool dense = tensor.size() == shape.size();
    formula.inputs.push_back(
        {tensor, dense, dense ? std::vector<Formula::Term>() : terms_for(tensor.shape(), shape)});
  }
  for (Formula::Input& input : formula.inputs) {
    if (input.tensor.overlaps(out) &&
        (is_fold(op) || !input.is_dense || !input.tensor.aliases(out)))
      input.tensor = input.tensor.clone();
  }
  return formula;
}

bool offer_map(const Stream& stream, const Result& result) {
  const std::optional<Formula> formula =
      formula_of(Graph::root(result.formula), result.out.shape(), result.out, Op::kTensor);
  return formula && offer_outside(stream, Map{*formula, AnyTensor::from_dense(result.out)});
}

bool offer_reduce(const Stream& stream, const Job& job) {
  const Result& result = job.results[0];
  const Node& fold = Graph::root(result.formula);
  const bool folds_last_axis =
      last_extent(*job.kept) == 1 && job.kept->size() * last_extent(job.shape) == job.shape.size();
  if (fold.op == Op::kMin || fold.op == Op::kArgmin || (job.kept->size() != 1 && !folds_last_axis))
    return false;
  const Reduce::Kind kind = fold.op == Op::kSum   ? Reduce::Kind::kSum
                            : fold.op == Op::kMax ? Reduce::Kind::kMax
                                                  : Reduce::Kind::kArgmax;
  const std::optional<Formula> formula =
      formula_of(*fold.operands[0], job.shape, result.out, fold.op);
  return formula &&
         offer_outside(stream, Reduce{kind, *formula, AnyTensor::from_dense(result.out)});
}

/// Evaluates each result as a job of its own. They go through temporaries, since one result's
/// output may be another's input.
void evaluate_singly(const Stream& stream, const Job& job) {
  std::vector<AnyTensor> temporaries;
  temporaries.reserve(job.results.size());
  for (const Result& result : job.results) {
    temporaries.emplace_back(result.out.dtype(), job.shape);
    evaluate(job.name, stream, temporaries.back(), result.formula);
  }
  for (std::size_t i = 0; i < temporaries.size(); ++i)
    evaluate(job.name, stream, job.results[i].out, temporaries[i]);
}

/// The formula over a shape of [rows, elements of a row].
Expr expression_of(const Formula& formula, const Shape& shape) {
  const Expr index = Graph::cast(Graph::position(kAllAxes), Stored::kInt64);
  const auto coordinate = [&](std::int64_t divisor, std::int64_t extent) {
    const Expr steps = Graph::apply(Op::kQuotient, index, divisor);
    return steps - Graph::apply(Op::kQuotient, steps, extent) * extent;
  };
  std::vector<Expr> inputs;
  for (const Formula::Input& input : formula.inputs) {
    Expr at = 0;
    for (const Formula::Term& term : input.terms)
      at = std::move(at) + coordinate(term.divisor, term.extent) * term.stride;
    inputs.push_back(input.is_dense
                         ? Expr(input.tensor.reshaped(shape))
                         : Graph::gather(input.tensor.reshaped({input.tensor.size()}), 0, at));
  }
  std::size_t use = 0;
  return from_postfix(
      formula.code, [&] { return inputs.at(formula.uses.at(use++)); }, formula.numbers,
      coordinate(1, formula.columns));
}

void map(const Stream& stream, const Map& op) {
  const Shape shape{1, op.formula.size};
  evaluate(Map::kName, stream, op.out.reshaped(shape), expression_of(op.formula, shape));
}

void reduce(const Stream& stream, const Reduce& op) {
  const auto rows = static_cast<std::int64_t>(op.out.size());
  const Shape shape{rows, op.formula.size / rows};
  const AnyView out = op.out.reshaped({rows, 1});
  const Expr fold = Graph::fold(op.kind == Reduce::Kind::kSum   ? Op::kSum
                                : op.kind == Reduce::Kind::kMax ? Op::kMax
                                                                : Op::kArgmax,
                                expression_of(op.formula, shape));
  const Result result{out, fold, true};
  evaluate(stream, {Reduce::kName, shape, {&result, 1}, &out.shape()});
}

[[gnu::constructor(102)]] void implement_outside() {
  implement_with_jobs(map);
  implement_with_jobs(reduce);
}

}  // namespace

OwnScope::OwnScope() noexcept { ++own_scopes; }
OwnScope::~OwnScope() { --own_scopes; }

bool may_offer_jobs() {
  return (has_added(implementations<Map>()) || has_added(implementations<Reduce>())) &&
         own_scopes == 0;
}

bool offer_outside(const Stream& stream, const Job& job) {
  if (!may_offer_jobs()) return false;
  const Node& first = Graph::root(job.results[0].formula);
  if (job.results.size() == 1 && !job.kept) return offer_map(stream, job.results[0]);
  if (job.results.size() == 1 && only_reduces(job) && is_fold(first.op))
    return offer_reduce(stream, job);
  if (runs_tasks(stream.device())) return false;
  job.kept ? evaluate_by_stages(stream, job, true) : evaluate_singly(stream, job);
  return true;
}

}  // namespace ferry::ops::detail
