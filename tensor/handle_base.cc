#include "ferry/tensor/handle_base.h"

#include <utility>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/copying.h"
#include "ferry/tensor/detail/graph/recorder.h"
#include "ferry/tensor/detail/housekeeping.h"
#include "ferry/tensor/detail/residency/eviction.h"
#include "ferry/tensor/open_operands.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {
namespace {

std::size_t bytes_of(DType dtype, const Shape& shape) {
  if (dtype.size == 0) throw Error(ErrorCode::kInvalidArgument, "a DType cannot have size 0");
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(shape.size(), dtype.size, &bytes)) {
    throw Error(ErrorCode::kInvalidShape,
                to_string(dtype) + " " + to_string(shape) + " has more than 2^63 - 1 bytes");
  }
  return static_cast<std::size_t>(bytes);
}

}  // namespace

HandleBase::HandleBase(DType dtype) noexcept : dtype_(dtype), shape_{0} {}

HandleBase::HandleBase(DType dtype, Shape shape, std::string name)
    : bytes_(bytes_of(dtype, shape)), dtype_(dtype), shape_(std::move(shape)) {
  storage_ = Storage::create(bytes_, dtype.size, std::move(name));
}

HandleBase::HandleBase(HandleBase&& other) noexcept : dtype_(other.dtype_) {
  *this = std::move(other);
}

HandleBase& HandleBase::operator=(const HandleBase& other) {
  if (this != &other) *this = HandleBase(other);
  return *this;
}

HandleBase& HandleBase::operator=(HandleBase&& other) noexcept {
  storage_ = std::exchange(other.storage_, nullptr);
  offset_ = std::exchange(other.offset_, 0);
  bytes_ = std::exchange(other.bytes_, 0);
  dtype_ = other.dtype_;
  dense_ = std::exchange(other.dense_, true);
  shape_ = std::exchange(other.shape_, Shape{0});
  return *this;
}

const std::string& HandleBase::name() const noexcept {
  static const std::string& none = *new std::string;  // NOLINT(*-exception-at-new): once
  return storage_ ? storage_->name() : none;
}

std::string HandleBase::describe() const {
  const std::string tensor = name().empty() ? "a tensor" : "tensor '" + name() + "'";
  return (dense_ ? tensor + " of " : "a strided view of " + tensor + ", of ") + to_string(dtype_) +
         " " + to_string(shape_);
}

void HandleBase::require(DType dtype) const {
  if (dtype != dtype_)
    throw Error(ErrorCode::kInvalidArgument, describe() + " is not of " + to_string(dtype));
}

void HandleBase::require_size_of(const Shape& shape) const {
  if (shape.size() == size()) return;
  throw Error(ErrorCode::kInvalidShape,
              "cannot reshape " + describe() + " to " + to_string(shape) + ": the sizes differ");
}

bool HandleBase::overlaps_slowly(const HandleBase& other) const noexcept {
  if (storage_ != other.storage_ && !(storage_->is_borrowed() && other.storage_->is_borrowed()))
    return false;
  const auto addresses = [](const Elements& of) {
    return of.bytes.at(of.storage.borrowed_address() + of.bytes.offset());
  };
  try {
    return addresses(Elements(*this)).overlaps(addresses(Elements(other)));
  } catch (const std::bad_alloc&) {
    return true;  // The safe answer. Only views of high rank need memory here.
  }
}

void HandleBase::copy_from(const Where& where, const HandleBase& from) const {
  if (from.dtype_ != dtype_ || from.shape_ != shape_) {
    const bool types = from.dtype_ != dtype_;
    throw Error(types ? ErrorCode::kInvalidArgument : ErrorCode::kInvalidShape,
                "cannot copy " + from.describe() + " to " + describe() + ": the " +
                    (types ? "types" : "shapes") + " differ");
  }
  const Place place(where);
  place.timeline.check();
  if (bytes_ == 0) return;
  storage_->require_writable();
  if (Recorder* const recorder = Recorder::current();
      recorder && !recorder->takes(place.timeline)) {
    recorder->require_unwritten("copy_from", from, &place.site);
    recorder->require_unused("copy_from", *this, &place.site);
  }
  if (aliases(from)) {
    // There is nothing to copy, but as after any copy the elements are current only on this device.
    const Operand both{this, Mode::kReadWrite};
    return OpenOperands(where, {&both, 1}).finish();
  }
  if (!overlaps(from)) return copy_elements(place, from, *this);
  const AnyTensor between(dtype_, shape_, name());
  copy_elements(place, from, between);
  copy_elements(place, between, *this);
}

void HandleBase::prefetch(const Where& where) const {
  const Place place(where);
  place.timeline.check();
  // A graph plans its own uploads, and a result that it has yet to make cannot be sent anywhere.
  const Recorder* const recorder = Recorder::current();
  if (recorder && (recorder->takes(place.timeline) || recorder->writes(*this))) return;
  if (bytes_ != 0) detail::prefetch(Elements(*this), place);
}

void HandleBase::drop(const Device& device, CallSite site) const {
  if (const Recorder* const recorder = Recorder::current())
    recorder->require_unused("drop", *this, &site);
  if (bytes_ != 0) detail::drop(*storage_, *Handles::state(device), site);
}

void HandleBase::write_back(CallSite site) const {
  if (const Recorder* const recorder = Recorder::current())
    recorder->require_unwritten("write_back", *this, &site);
  if (bytes_ != 0) detail::write_back(Elements(*this), site);
}

bool HandleBase::is_read_only() const noexcept { return storage_ && storage_->is_read_only(); }

std::vector<Device> HandleBase::devices() const {
  std::vector<Device> found;
  if (!storage_ || storage_->size() == 0) return found;
  Storage::Locked(*storage_)->copies.visit(Range{0, storage_->size()}, [&](const Copy& copy) {
    if (copy.has_memory() && std::ranges::find(found, Device(copy.device)) == found.end())
      found.emplace_back(copy.device);
  });
  return found;
}

void HandleBase::discard() const {
  if (const Recorder* const recorder = Recorder::current())
    refuse_to_capture("discard" + recorder->whereabouts(), "it would run now, and only once");
  if (bytes_ != 0) detail::discard(Elements(*this));
}

bool HandleBase::is_current(const Device& device) const {
  return bytes_ == 0 || detail::is_current(Elements(*this), *Handles::state(device));
}

}  // namespace ferry::detail
