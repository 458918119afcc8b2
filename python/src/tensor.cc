#include "tensor.h"

#include <unordered_map>

#include "capture.h"
#include "ferry/tensor/detail/binding.h"
#include "spares.h"
#include "writing.h"

namespace ferry::python {
namespace {

// These are never destroyed, since a tensor may outlast the module's statics.
List<Formula>& all_formulas = *new List<Formula>;
Watch& watch_of_imports = *new Watch;
auto& lent_families = *new std::unordered_map<const void*, std::weak_ptr<Family>>;

/// A device other than the host on which `view` is current, or else the host.
Device current_device_of(const AnyView& view) {
  for (const Device& device : view.devices()) {
    if (!device.is_host() && view.is_current(device)) return device;
  }
  return host();
}

Stream stream_for(const Formula& formula) {
  const Capture* const capture = Capture::current();
  if (formula.capture != 0 && formula.capture != Capture::current_id()) {
    throw Error(ErrorCode::kInvalidArgument,
                "this result belongs to a graph that is still being captured");
  }
  if (formula.capture != 0) return capture->stream;
  // A formula from before the capture must run once, now, and so not on the captured stream.
  return capture && capture->stream.device() == formula.home ? formula.home.new_stream()
                                                             : formula.home.default_stream();
}

std::vector<nb::object> deferred_on(const Device& device) {
  return deferred_tensors([&](const Formula& formula) {
    return formula.home == device && formula.capture == 0 &&
           formula.thread == std::this_thread::get_id();
  });
}

}  // namespace

Family::~Family() {
  if (lent_key_) lent_families.erase(lent_key_);
}

std::shared_ptr<Family> Family::of_import(const AnyView& view) {
  auto family = std::make_shared<Family>(current_device_of(view));
  if (detail::is_borrowed(view)) family->import_ = std::make_unique<AnyView>(view);
  return family;
}

std::shared_ptr<Family> Family::of_foreign_handle(const AnyView& view) {
  const auto known = lent_families.find(detail::storage_key(view));
  if (known != lent_families.end()) return known->second.lock();
  std::shared_ptr<Family> family = of_import(view);
  lend(family, view);
  return family;
}

void Family::lend(const std::shared_ptr<Family>& family, const AnyView& view) {
  family->spare_bytes = 0;
  const void* const key = detail::storage_key(view);
  if (key) lent_families[family->lent_key_ = key] = family;
}

Watch& Family::watch() noexcept { return import_ ? watch_of_imports : own_watch_; }

bool Family::overlaps(const Family& other) const noexcept {
  return this == &other || (import_ && other.import_ && import_->overlaps(*other.import_));
}

bool Family::is_lent(const AnyView& view) noexcept {
  // No new formula reads a family while it is lent, so every handle beyond those that Python's
  // tensors hold is assumed to be C++'s.
  if (lent_key_ && detail::handle_count(view) == tensors_ + leaves_ + (import_ ? 1 : 0))
    lent_families.erase(std::exchange(lent_key_, nullptr));
  return lent_key_ != nullptr;
}

void Formula::withdraw() noexcept {
  unlink();
  for (Leaf& leaf : leaves) leaf.unlink();
}

Tensor::Tensor(AnyView view, std::shared_ptr<Family> family) noexcept
    : shape_(view.shape()),
      dtype_(view.dtype()),
      view_(std::move(view)),
      family_(std::move(family)) {
  ++family_->tensors_;
}

Tensor::Tensor(DType dtype, Shape shape, std::unique_ptr<Formula> formula) noexcept
    : shape_(std::move(shape)), dtype_(dtype), formula_(std::move(formula)) {}

Tensor::~Tensor() {
  formula_.reset();
  if (leaf_) --family_->leaves_;
  if (!family_ || --family_->tensors_ != 0) return;
  if (family_->import_) finish_reading(*family_, *family_->import_);
  if (view_.size() != 0 && view_.is_dense() && view_.size_bytes() == family_->spare_bytes) {
    leaf_.reset();
    offer_spare(std::move(view_), family_->home);
  }
  // A graph may keep the family for longer than the storage, whose key could then be reused.
  if (family_->lent_key_) lent_families.erase(std::exchange(family_->lent_key_, nullptr));
}

template <class... Arguments>
Result Tensor::construct(Arguments&&... arguments) {
  static const nb::handle type = nb::type<Tensor>();
  nb::object object = nb::inst_alloc(type);
  new (nb::inst_ptr<Tensor>(object)) Tensor(std::forward<Arguments>(arguments)...);
  nb::inst_mark_ready(object);
  return object;
}

Result Tensor::make(AnyView view, std::shared_ptr<Family> family) {
  return construct(std::move(view), std::move(family));
}

Result Tensor::make(AnyView view, Device home) {
  auto family = std::make_shared<Family>(std::move(home));
  Capture::note_write(family);
  return make(std::move(view), std::move(family));
}

Result Tensor::make_result(DType dtype, const Shape& shape, const Device& home) {
  Result made = make(storage_for_result(dtype, shape, home), home);
  in(made)->family_->spare_bytes = in(made)->view_.size_bytes();
  return made;
}

Result Tensor::make_on_host(AnyView view) {
  Result made = make(std::move(view), host());
  in(made)->family_->counts_as_true = true;
  return made;
}

Result Tensor::defer(DType dtype, Shape shape, std::unique_ptr<Formula> formula) {
  Formula& listed = *formula;
  Result made = construct(dtype, std::move(shape), std::move(formula));
  listed.owner = made;
  all_formulas.push_back(listed);
  for (Leaf& leaf : listed.leaves) leaf.family->watch().readers.push_back(leaf);
  return made;
}

Tensor* Tensor::in(nb::handle object) noexcept {
  static auto* const type = reinterpret_cast<PyTypeObject*>(nb::type<Tensor>().ptr());
  const bool is_one = PyObject_TypeCheck(object.ptr(), type) && nb::inst_ready(object);
  return is_one ? nb::inst_ptr<Tensor>(object) : nullptr;
}

const AnyView& Tensor::view() {
  if (formula_) compute();
  if (failure_) throw Error(*failure_);
  return view_;
}

const std::shared_ptr<Family>& Tensor::family() {
  view();
  return family_;
}

const ops::Expr& Tensor::leaf() {
  const AnyView& own = view();
  if (!leaf_) {
    leaf_.emplace(own);
    ++family_->leaves_;
  }
  return *leaf_;
}

const std::shared_ptr<Family>& Tensor::family_to_write() {
  if (!family()->refuses_writes) return family_;
  throw Error(ErrorCode::kInvalidArgument,
              "a negative step, flip and broadcast_to give read-only copies; assign to the "
              "original, as in x[::-1] = y, or take a copy()");
}

// Two threads may compute it at once, and the first to finish wins.
void Tensor::compute() {
  const Stream stream = stream_for(*formula_);
  auto family = std::make_shared<Family>(formula_->home);
  if (formula_->capture != 0) Capture::note_write(family);
  AnyView computed = storage_for_result(dtype_, shape_, family->home);
  family->spare_bytes = computed.size_bytes();
  ++evaluations;
  Reading reading;
  reading.add(*formula_);
  without_gil(
      [&, expression = formula_->expression] { ops::assign(stream, computed, expression); });
  if (!formula_) return;
  view_ = std::move(computed);
  family_ = std::move(family);
  ++family_->tensors_;
  formula_.reset();
}

void Tensor::settle() {
  try {
    if (formula_) compute();
  } catch (const Error& error) {
    // The first failure is thrown, so that the caller can retry. After a second the formula is
    // given up, or it would make every later write to its inputs fail.
    const bool is_final = error.code() == ErrorCode::kUninitialized ||
                          (formula_ && std::exchange(formula_->has_failed, true));
    if (!is_final) throw;
    fail(error);
  }
}

void Tensor::fail(const Error& why) {
  if (!formula_) return;
  failure_ = std::make_unique<Error>(why);
  family_ = std::make_shared<Family>(formula_->home);
  ++family_->tensors_;
  formula_.reset();
}

std::vector<nb::object> deferred_tensors(const std::function<bool(const Formula&)>& wanted) {
  std::vector<nb::object> found;
  for (const Formula& formula : all_formulas) {
    if (wanted(formula)) found.push_back(nb::borrow(formula.owner));
  }
  return found;
}

void settle_on(const Device& device) {
  for (const nb::object& tensor : deferred_on(device)) Tensor::in(tensor)->settle();
}

void settle_on(const Stream& stream) {
  // Look for formulas first, since asking for the default stream may create it.
  const Device device = stream.device();
  if (!deferred_on(device).empty() && stream == device.default_stream()) settle_on(device);
}

}  // namespace ferry::python
