#include "ferry/mpi/tensor.h"

#include "ferry/mpi/detail/tensor_state.h"

namespace ferry::mpi {

AnyTensor::AnyTensor(const Communicator& ranks, DType dtype, Shape shape, std::string name)
    : Handle(
          std::make_shared<detail::TensorState>(ranks, dtype, std::move(shape), std::move(name))) {}

const Communicator& AnyTensor::communicator() const noexcept { return state_->communicator; }

DType AnyTensor::dtype() const noexcept { return state_->dtype; }

const Shape& AnyTensor::shape() const noexcept { return state_->shape; }

const std::string& AnyTensor::name() const noexcept { return state_->name; }

AnyView AnyTensor::read(const Where& where, const Layout& layout) const {
  return state_->access(where.stream(), layout, detail::Mode::kRead);
}

AnyView AnyTensor::read_write(const Where& where, const Layout& layout) const {
  return state_->access(where.stream(), layout, detail::Mode::kReadWrite);
}

AnyView AnyTensor::write_only(const Where& where, const Layout& layout) const {
  return state_->access(where.stream(), layout, detail::Mode::kWriteOnly);
}

void AnyTensor::forget_copies(const Where& where) const { state_->forget_copies(where.stream()); }

void AnyTensor::require(DType dtype) const {
  if (dtype == state_->dtype) return;
  throw Error(ErrorCode::kInvalidArgument, "a distributed tensor of " + to_string(state_->dtype) +
                                               " is not of " + to_string(dtype));
}

}  // namespace ferry::mpi
