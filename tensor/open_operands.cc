#include "ferry/tensor/open_operands.h"

#include <memory>

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/launching.h"

namespace ferry::detail {

OpenOperands::OpenOperands(const Where& where, std::span<const Operand> operands)
    : where_(where), operands_(operands) {
  if (operands.size() > kMost)
    throw Error(ErrorCode::kInvalidArgument, "too many operands for one kernel");
  for (std::size_t i = 0; i < operands.size(); ++i) pointers_[i] = std::construct_at(&leases_[i]);
  const Place place(where);
  place.timeline.check();
  is_captured_ = capture_of(place.timeline) != nullptr;
  open_leases(place, operands, {pointers_, operands.size()});
}

OpenOperands::~OpenOperands() {
  for (std::size_t i = 0; has_work_ && !is_finished_ && i < operands_.size(); ++i) {
    if (operands_[i].mode == Mode::kWriteOnly) close_leases({&pointers_[i], 1}, Ending::kAbandon);
  }
  close_leases({pointers_, operands_.size()},
               has_work_ || is_finished_ ? Ending::kPublish : Ending::kCancel);
}

void OpenOperands::strides(std::size_t operand, std::span<std::int64_t> strides) const noexcept {
  strides_of(*operands_[operand].handle, leases_[operand], strides);
}

void OpenOperands::launch(const Kernel& kernel, const LaunchConfig& config,
                          std::span<const KernelArgument> arguments) {
  const Place place(where_);
  const KernelState& state = *Handles::state(kernel);
  std::optional<Span> span;
  if (is_observed(place)) [[unlikely]]
    observe_launch(span, place, state.name, operands_);
  submit(place, *state.backend, config, arguments);
  has_work_ = true;
}

void OpenOperands::capture(HostWork work) {
  Recorder::current()->add(Place(where_), {pointers_, operands_.size()}, std::move(work));
  has_work_ = true;
}

void OpenOperands::capture(StreamWork work) {
  Recorder::current()->add(Place(where_), {pointers_, operands_.size()}, std::move(work),
                           has_work_);
  has_work_ = true;
}

}  // namespace ferry::detail
