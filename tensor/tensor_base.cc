#include "ferry/tensor/tensor_base.h"

#include <utility>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/copying.h"
#include "ferry/tensor/detail/graph/recorder.h"

namespace ferry::detail {

TensorBase::TensorBase(const ViewBase& view) : HandleBase(view) {
  if (dense_) return;
  throw Error(ErrorCode::kInvalidShape,
              describe() + " is not dense; copy_from it into a tensor first");
}

void TensorBase::reshape(Shape shape) {
  require_size_of(shape);
  shape_ = std::move(shape);
}

void TensorBase::resize(Shape shape) { *this = TensorBase(dtype_, std::move(shape), name()); }

void TensorBase::narrow(std::int64_t begin, std::int64_t end) {
  const std::span<std::int64_t> extents = shape_.make_room(shape_.rank());
  if (extents.empty() || begin < 0 || end < begin || end > extents[0]) {
    throw Error(ErrorCode::kInvalidShape, describe() + " has no rows [" + std::to_string(begin) +
                                              ", " + std::to_string(end) + ")");
  }
  std::size_t row = dtype_.size;
  for (const std::int64_t extent : extents.subspan(1)) row *= static_cast<std::size_t>(extent);
  extents[0] = end - begin;
  offset_ += row * static_cast<std::size_t>(begin);
  bytes_ = row * static_cast<std::size_t>(end - begin);
}

void TensorBase::replace_with_clone(const CallSite& site) {
  TensorBase fresh(dtype_, shape_, name());
  if (const Recorder* const recorder = Recorder::current()) {
    // `clone` takes no stream, so it goes on the captured one. If it ran at once instead, every
    // launch of the graph would see the same old contents.
    fresh.copy_from({recorder->stream(), site}, *this);
  } else if (bytes_ != 0) {
    clone_into(Elements(*this), *fresh.storage_, site);
  }
  *this = std::move(fresh);
}

}  // namespace ferry::detail
