#include "ferry/mpi/detail/tensor_state.h"

#include <algorithm>

#include "ferry/backends/native/host.h"
#include "ferry/mpi/detail/check.h"
#include "ferry/mpi/detail/hash.h"

namespace ferry::mpi::detail {
namespace {

constexpr std::size_t kMostRoutines = 128;

const char* name_of(Mode mode) {
  if (mode == Mode::kRead) return "read";
  return mode == Mode::kReadWrite ? "read_write" : "write_only";
}

}  // namespace

TensorState::TensorState(const Communicator& ranks, DType type, Shape extents, std::string title)
    : communicator(ranks),
      dtype(type),
      shape(std::move(extents)),
      name(std::move(title)),
      planner_(ranks.rank(), with_an_axis(shape), std::max<std::size_t>(type.size, 1)) {
  const Stream here = host().default_stream();
  Call call(Session::of(communicator), here, "making a distributed tensor");
  // Names are left out, so that ranks may call a tensor what they like.
  const Signature signature =
      Signature::of("a new tensor of " + to_string(dtype) + " " + to_string(shape));
  call.begin(signature);
  call.agree_once(signature.hash);
  number_ = call.number();
  static_cast<void>(ferry::AnyTensor(dtype, shape));  // Throws if the size is invalid.
  if (dtype.size > kChunkBytes)
    throw Error(ErrorCode::kInvalidArgument, "an element may have at most 16 MiB");
}

TensorState TensorState::snapshot() const {
  const Stream here = host().default_stream();
  const Call lock(Session::of(communicator), here, "saving a distributed tensor");
  return *this;
}

std::string TensorState::label() const {
  return name.empty() ? "the tensor from call " + std::to_string(number_) : "tensor '" + name + "'";
}

Signature TensorState::signature_of(const Distribution& layout, Mode mode) const {
  return {mix(number_, layout.hash(), mode),
          std::make_shared<const std::string>(name_of(mode) + (" of " + label()) + " as " +
                                              layout.describe())};
}

AnyView TensorState::access(const Stream& stream, const Layout& layout, Mode mode) {
  Call call(Session::of(communicator), stream, "an access to a distributed tensor");
  const std::shared_ptr<const Plan> plan = plan_or_refuse(call, layout, mode);
  auto found = routines_.find(plan.get());
  if (found == routines_.end()) {
    if (routines_.size() == kMostRoutines) routines_.clear();
    Routine routine{signature_of(*Layouts::of(layout), mode), Exchange(plan, dtype)};
    found = routines_.emplace(plan.get(), std::move(routine)).first;
  }
  call.begin(found->second.signature);
  return call.guarded([&] { return carry_out(call, *plan, found->second); });
}

std::shared_ptr<const Plan> TensorState::plan_or_refuse(Call& call, const Layout& layout,
                                                        Mode mode) {
  const SharedDistribution& distribution = Layouts::of(layout);
  try {
    if (layout.shape() != shape) {
      throw Error(ErrorCode::kInvalidShape, "the layout is for " + to_string(layout.shape()) +
                                                ", and the tensor is " + to_string(shape));
    }
    if (distribution->ranks() != communicator.size() ||
        Layouts::rank_of(layout) != communicator.rank())
      throw Error(ErrorCode::kInvalidArgument, "the layout is for another communicator");
    return planner_.plan(distribution, mode);
  } catch (const Error& error) {
    // Record the refused call. A rank that accepted its own arguments then finds that the calls
    // differ, instead of waiting for this rank.
    const Signature refused = signature_of(*distribution, mode);
    call.begin({~refused.hash, std::make_shared<const std::string>(
                                   *refused.text + ", refused because " + error.what())});
    throw Error(error.code(), "cannot do a " + *refused.text + ": " + error.what());
  }
}

void TensorState::forget_copies(const Stream& stream) {
  Call call(Session::of(communicator), stream, "forget_copies");
  call.begin({mix(number_, 0), std::make_shared<const std::string>("forget_copies of " + label())});
  call.guarded([&] {
    const Plan plan = planner_.forget_copies();
    rearrange(call, plan);
    free_dropped(plan);
  });
}

void TensorState::rearrange(const Call& call, const Plan& plan) {
  for (const auto& [number, extents] : plan.created) {
    if (number >= patches_.size()) patches_.resize(number + 1);
    patches_[number] = {dtype, extents, name};
  }
  for (const auto& [from, to] : plan.copies) {
    copy_where_it_fits(call.stream(), call.carrier(), view_of(patches_, to),
                       view_of(patches_, from));
  }
  for (const Plan::Place& cells : plan.blanks) blank(call, view_of(patches_, cells));
}

void TensorState::free_dropped(const Plan& plan) {
  for (const std::size_t number : plan.dropped) patches_[number] = {};
  // The routines have views of the old patches.
  if (!plan.created.empty() || !plan.dropped.empty()) routines_.clear();
}

AnyView TensorState::carry_out(Call& call, const Plan& plan, Routine& routine) {
  rearrange(call, plan);
  routine.exchange.run(call, patches_, Session::of(communicator).has_direct_cuda());
  if (!routine.result) {
    routine.result = plan.result ? view_of(patches_, *plan.result)
                                 : ferry::AnyTensor(dtype, plan.result_shape, name);
    if (plan.result && shape.rank() == 0) routine.result = routine.result->reshaped({});
  }
  AnyView result = *routine.result;
  free_dropped(plan);
  return result;
}

void TensorState::blank(const Call& call, const AnyView& cells) const {
  const ferry::AnyTensor zeros(dtype, cells.shape(), name);
  {
    const auto out = zeros.write_only(host());
    std::ranges::fill(out.span(), std::byte{0});
  }
  copy_where_it_fits(call.stream(), call.carrier(), cells, zeros);
}

}  // namespace ferry::mpi::detail
