#include "call.h"

#include "capture.h"

namespace ferry::python {
namespace {

/// Ferry would cut a longer formula into several kernels anyway.
constexpr std::uint64_t kMostSteps = 64;

std::uint64_t steps_made = 0;

const AnyView& no_view() {
  static const AnyView& empty = *new AnyView;  // NOLINT(*-exception-at-new): once
  return empty;
}

const Device& the_host() {
  static const Device& kept = *new Device(host());  // NOLINT(*-exception-at-new): once
  return kept;
}

Formula* formula_of(const Operand& operand) {
  return operand.tensor() ? operand.tensor()->formula() : nullptr;
}

}  // namespace

Call::Totals::Totals(std::span<const Operand> operands) : first_step(steps_made) {
  const auto add = [&](const std::shared_ptr<Family>& family) {
    if (std::ranges::none_of(families, [&](const auto* known) { return *known == family; }))
      families.push_back(&family);
  };
  for (const Operand& operand : operands) {
    const Formula* const formula = formula_of(operand);
    if (!formula && operand.tensor()) add(operand.tensor()->family());
    if (!formula) continue;
    for (const Leaf& leaf : formula->leaves) add(leaf.family);
    steps += formula->steps;
    first_step = std::min(first_step, formula->first_step);
  }
  // The sum counts a shared part once for each use, as in `y * y`, and so may be far too high. A
  // formula cannot have more steps than have been made since its first.
  steps = std::min(steps, steps_made - first_step + 1);
}

bool is_temporary(nb::handle operand) {
  // From 3.14 on, the interpreter's stack may borrow a variable's reference without counting it.
  static const bool counts_are_exact =
      nb::cast<long>(nb::handle(PySys_GetObject("hexversion"))) < 0x030E0000;
  return counts_are_exact && Py_REFCNT(operand.ptr()) == 1;
}

Call::Call(const char* name, Outs outs, Place stream, std::size_t count)
    : name_(name), out_(outs), place_(stream), has_several_results_(true) {
  const bool is_list = nb::isinstance<nb::tuple>(outs) || nb::isinstance<nb::list>(outs);
  if (outs.is_none() || (is_list && nb::len(outs) == count)) return;
  throw nb::type_error(
      (name + (": out must be a tuple of " + std::to_string(count) + " tensors")).c_str());
}

const Operand& Call::operand(Value given) { return operands_.emplace_back(name_, given); }

Tensor& Call::keep(nb::object tensor) {
  return *Tensor::in(tensors_.emplace_back(std::move(tensor)));
}

const AnyView& Call::input(Value given) {
  if (given.is_none()) return no_view();
  return keep(Tensor::in(given) ? nb::borrow(given)
                                : call_helper("ferry._creation", "taken", given))
      .view();
}

Tensor& Call::writable(nb::handle given) {
  Tensor* const tensor = Tensor::in(given);
  if (!tensor) {
    throw nb::type_error((name_ + (" writes to a ferry.Tensor, and got " +
                                   std::string(nb::inst_name(given).c_str())))
                             .c_str());
  }
  // First in the list, since `device()` prefers an output's device to an input's.
  tensors_.insert(tensors_.begin(), nb::borrow(given));
  writings_.emplace_back(tensor->family_to_write(), spared_);
  return *tensor;
}

const AnyView& Call::updated(Value given) {
  return given.is_none() ? no_view() : writable(given).view();
}

const AnyView& Call::result(DType dtype, const Shape& shape) {
  nb::object out = has_several_results_ && !out_.is_none() ? nb::object(out_[results_.size()])
                                                           : nb::borrow(out_);
  if (out.is_none()) {
    out = Tensor::make_result(dtype, shape, device());
  } else if (const Tensor& given = writable(out); given.shape() != shape) {
    throw Error(ErrorCode::kInvalidShape,
                name_ + (": the result has the shape " + to_string(shape) + ", and out has " +
                         to_string(given.shape())));
  } else {
    require_same_kind(name_, dtype, given.dtype());
  }
  return Tensor::in(results_.emplace_back(std::move(out)))->view();
}

const AnyView& Call::result_if(bool is_wanted, DType dtype, const Shape& shape) {
  if (is_wanted) return result(dtype, shape);
  results_.push_back(nb::none());
  return no_view();
}

const AnyView& Call::broadcast_result(DType dtype, const Shape& shape) {
  const Tensor* const given = Tensor::in(out_);
  return result(dtype, given ? broadcast(name_, given->shape(), shape) : shape);
}

Shape Call::shape_of_operands() const {
  Shape shape = operands_.front().shape();
  for (std::size_t i = 1; i < operands_.size(); ++i)
    shape = broadcast(name_, shape, operands_[i].shape());
  return shape;
}

bool Call::compute_reused_operands() {
  bool has_formula = false;
  for (const Operand& operand : operands_) {
    const Formula* const formula = formula_of(operand);
    if (!formula) continue;
    // If other work has run since the formula was last used, store its values. Otherwise a loop
    // that uses it would compute it again in every iteration.
    const bool is_reused = formula->first_used.value_or(evaluations) != evaluations;
    if (is_reused || formula->capture != Capture::current_id()) operand.tensor()->view();
    has_formula = true;
  }
  return has_formula;
}

Call::Totals Call::compute_long_operands() {
  while (true) {
    Totals totals({operands_.data(), operands_.size()});
    if (totals.families.size() <= Formula::kMostLeaves && totals.steps <= kMostSteps) return totals;
    const auto steps = [](const Operand& x) { return formula_of(x) ? formula_of(x)->steps : 0; };
    std::ranges::max_element(operands_, {}, steps)->tensor()->view();
  }
}

bool Call::may_defer(const Totals& totals) {
  for (const Operand& operand : operands_) {
    Tensor* const tensor = operand.tensor();
    if (tensor && !tensor->formula() && tensor->family()->is_lent(tensor->view())) return false;
  }
  for (const auto* family : totals.families) {
    if ((*family)->watch().writers != 0) return false;
  }
  for (Operand& operand : operands_) operand.fix();
  return true;
}

Result Call::deferred(DType dtype, const Shape& shape, bool is_wider, ops::Expr expression,
                      const Totals& totals) {
  const Capture* const capture = Capture::current();
  auto formula = std::make_unique<Formula>(std::move(expression),
                                           capture ? capture->stream.device() : device());
  for (const auto* family : totals.families) formula->leaves.emplace_back(*formula, *family);
  formula->needs_rounding = is_wider;
  formula->steps = totals.steps;
  formula->first_step = totals.first_step;
  formula->capture = Capture::current_id();
  ++steps_made;
  for (const Operand& operand : operands_) {
    if (Formula* const used = formula_of(operand)) used->first_used = evaluations;
  }
  return Tensor::defer(dtype, shape, std::move(formula));
}

const Device& Call::device() const {
  for (const nb::object& tensor : tensors_) {
    if (const Device& home = Tensor::in(tensor)->home(); !home.is_host()) return home;
  }
  for (const Operand& operand : operands_) {
    if (operand.tensor() && !operand.tensor()->home().is_host()) return operand.tensor()->home();
  }
  return the_host();
}

Stream Call::begin() {
  const Capture* const capture = Capture::current();
  Stream stream = !place_.is_none() ? stream_of(place_)
                  : capture         ? capture->stream
                                    : device().default_stream();
  if (compute_reused_operands()) compute_long_operands();
  for (Operand& operand : operands_) {
    operand.fix();
    Formula* const formula = formula_of(operand);
    if (!formula) continue;
    formula->first_used = evaluations;
    (reading_ ? *reading_ : reading_.emplace()).add(*formula);
  }
  ++evaluations;
  return stream;
}

nb::object Call::end(const Stream& stream) {
  reading_.reset();
  // Otherwise the stream came from `device()`, which new results already have as their home.
  if (!writings_.empty() || !place_.is_none() || Capture::current()) {
    const Device device = stream.device();
    for (const Writing& writing : writings_) writing.family().home = device;
    for (const nb::object& result : results_) {
      if (!result.is_none()) Tensor::in(result)->family()->home = device;
    }
  }
  if (!has_several_results_) return results_.empty() ? nb::none() : results_.front();
  nb::list all;
  for (const nb::object& result : results_) all.append(result);
  return nb::tuple(all);
}

Call::~Call() {
  reading_.reset();
  const Formula* const left = spared_ ? spared_->formula() : nullptr;
  if (!left || writings_.empty()) return;
  // The write has changed an input of the spared formula. Nobody should be able to use that tensor
  // again, but an extension may hold it without a reference, and then gets an error.
  const auto was_written = [&](const Leaf& leaf) {
    return leaf.family->overlaps(writings_.front().family());
  };
  if (std::ranges::any_of(left->leaves, was_written))
    spared_->fail({ErrorCode::kUninitialized, "an operator has written to this formula's input"});
}

}  // namespace ferry::python
