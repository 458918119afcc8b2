#include "ferry/tensor/tensor_base.h"

#include <utility>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/eviction.h"
#include "ferry/tensor/detail/housekeeping.h"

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

std::string describe(const TensorBase& tensor) {
  return (tensor.name().empty() ? "a tensor" : "tensor '" + tensor.name() + "'") + " of " +
         to_string(tensor.dtype()) + " " + to_string(tensor.shape());
}

}  // namespace

TensorBase::TensorBase(DType dtype) noexcept : dtype_(dtype), shape_{0} {}

TensorBase::TensorBase(DType dtype, Shape shape, std::string name)
    : bytes_(bytes_of(dtype, shape)), dtype_(dtype), shape_(std::move(shape)) {
  storage_ = Storage::create(bytes_, std::move(name));
}

TensorBase::TensorBase(TensorBase&& other) noexcept : dtype_(other.dtype_) {
  *this = std::move(other);
}

TensorBase& TensorBase::operator=(const TensorBase& other) {
  if (this != &other) *this = TensorBase(other);
  return *this;
}

TensorBase& TensorBase::operator=(TensorBase&& other) noexcept {
  storage_ = std::exchange(other.storage_, nullptr);
  offset_ = std::exchange(other.offset_, 0);
  bytes_ = std::exchange(other.bytes_, 0);
  dtype_ = other.dtype_;
  shape_ = std::exchange(other.shape_, Shape{0});
  return *this;
}

const std::string& TensorBase::name() const noexcept {
  static const std::string& none = *new std::string;  // NOLINT(*-exception-at-new): once
  return storage_ ? storage_->name() : none;
}

void TensorBase::reshape(Shape shape) {
  if (shape.size() != size()) {
    throw Error(ErrorCode::kInvalidShape, "cannot reshape " + describe(*this) + " to " +
                                              to_string(shape) + ": the sizes differ");
  }
  shape_ = std::move(shape);
}

void TensorBase::resize(Shape shape) { *this = TensorBase(dtype_, std::move(shape), name()); }

void TensorBase::narrow(std::int64_t begin, std::int64_t end) {
  if (shape_.rank() == 0 || begin < 0 || end < begin || end > shape_[0]) {
    throw Error(ErrorCode::kInvalidShape, describe(*this) + " has no rows [" +
                                              std::to_string(begin) + ", " + std::to_string(end) +
                                              ")");
  }
  const std::size_t row = bytes_ == 0 ? 0 : bytes_ / static_cast<std::size_t>(shape_[0]);
  shape_ = shape_.with_rows(end - begin);
  offset_ += row * static_cast<std::size_t>(begin);
  bytes_ = row * static_cast<std::size_t>(end - begin);
}

void TensorBase::replace_with_clone(const CallSite& site) {
  TensorBase fresh(dtype_, shape_, name());
  if (bytes_ != 0) clone_into(View(*this), *fresh.storage_, site);
  *this = std::move(fresh);
}

void TensorBase::require(DType dtype) const {
  if (dtype != dtype_) {
    throw Error(ErrorCode::kInvalidArgument, describe(*this) + " is not of " + to_string(dtype));
  }
}

void TensorBase::prefetch(const Where& where) const {
  const Place place(where);
  place.timeline.check();
  if (bytes_ != 0) detail::prefetch(View(*this), place);
}

void TensorBase::drop(const Device& device, CallSite site) const {
  if (bytes_ != 0) detail::drop(*storage_, *Handles::state(device), site);
}

void TensorBase::write_back(CallSite site) const {
  if (bytes_ != 0) detail::write_back(View(*this), site);
}

bool TensorBase::is_read_only() const noexcept { return storage_ && storage_->read_only; }

std::vector<Device> TensorBase::devices() const {
  std::vector<Device> found;
  if (!storage_) return found;
  const std::lock_guard held(storage_->lock);
  for (const auto& copy : storage_->copies) {
    if (std::ranges::find(found, Device(copy->device)) == found.end())
      found.emplace_back(copy->device);
  }
  return found;
}

void TensorBase::discard() const {
  if (bytes_ != 0) detail::discard(View(*this));
}

bool TensorBase::is_current(const Device& device) const {
  return bytes_ == 0 || detail::is_current(View(*this), *Handles::state(device));
}

}  // namespace ferry::detail
