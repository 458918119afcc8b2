#include "ferry/tensor/detail/graph/graph_state.h"

#include "ferry/tensor/detail/graph/by_parts.h"
#include "ferry/tensor/detail/graph/usage.h"
#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/prepare.h"

namespace ferry::detail {
namespace {

/// After this many launches with less room, try the full limit again, since whatever took the room
/// may have gone. A failed try costs two plans, so the interval doubles after each.
constexpr int kLaunchesOnLessRoom = 32, kMostDoublings = 7;

}  // namespace

GraphState::GraphState(DeviceState& device, Recording recording, const std::string& line)
    : device_(device.shared_from_this()),
      recording_(std::move(recording)),
      name_("of " + line),
      planned_for_(limit()) {
  plan_ = std::make_shared<const GraphPlan>(recording_, device, planned_for_, name_);
}

void GraphState::refuse(const DeviceState& device) const {
  throw Error(ErrorCode::kInvalidArgument,
              "cannot launch the graph " + name_ + ": it was captured on " + device_->name() +
                  ", and the stream is on " +
                  (device.name() == device_->name() ? "another context of " : "") + device.name());
}

// Bytes are evicted to the host, so the host's own have nowhere to go. A graph on the host is
// therefore never cut to fit.
std::size_t GraphState::limit() const noexcept {
  return device_->is_host() ? SIZE_MAX : device_->pool().limit();
}

std::shared_ptr<const GraphPlan> GraphState::current_plan() {
  const std::size_t room = limit();
  std::unique_lock lock(lock_);
  const bool has_waited_enough = launches_on_less_ != 0 && --launches_on_less_ == 0;
  if (room == planned_for_ && !has_waited_enough) [[likely]]
    return plan_;
  lock.unlock();
  auto made = std::make_shared<const GraphPlan>(recording_, *device_, room, name_);
  // Declared before the lock, so that it is destroyed after the unlock.
  std::shared_ptr<const GraphPlan> old;
  const std::lock_guard again(lock_);
  old = std::exchange(plan_, made);
  if (std::exchange(planned_for_, room) != room) shortages_ = 0;
  launches_on_less_ = 0;
  return made;
}

// Plans again for the room that a launch has `found`. Open accesses, exports or other programs hold
// some of the device, and only a launch reveals how much.
void GraphState::count_on_less_room(const GraphPlan& plan, std::size_t found) {
  if (device_->is_host()) return;
  const std::size_t tried = std::min(plan.room, plan.layout.size());
  std::shared_ptr<const GraphPlan> made;
  try {
    made = std::make_shared<const GraphPlan>(recording_, *device_,
                                             std::min(found, tried - tried / 128), name_);
  } catch (...) {
    return;  // This launch is already enqueued, and the next can cope with the old plan too.
  }
  const std::lock_guard lock(lock_);
  if (plan_.get() != &plan) return;
  plan_.swap(made);
  launches_on_less_ = kLaunchesOnLessRoom << shortages_;
  shortages_ = std::min(shortages_ + 1, kMostDoublings);
}

// Adds the line of the captured call that reads the unwritten bytes, because the tensor may have no
// name.
void GraphState::refuse_unwritten(const Error& error) const {
  std::map<const Storage*, Usage> usages;
  for (const Step& step : recording_.steps) {
    for (const StepOperand& operand : step.operands) {
      Storage& storage = *operand.storage;
      Usage& usage = usages.try_emplace(&storage, storage.size()).first->second;
      try {
        if (operand.reads() && !storage.is_borrowed() && !usage.writes_any(operand.bytes))
          require_initialised(*Storage::Locked(storage), operand.bytes, storage.size());
      } catch (const Error&) {
        throw Error(error.code(), "for the call captured at " + step.line + ": " + error.what());
      }
      usage.note(operand.bytes, operand.mode);
    }
  }
  throw Error(error.code(), "for the graph " + name_ + ": " + error.what());
}

void GraphState::launch(const Where& where, const Place& place) {
  try {
    run(where, place);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUninitialized) refuse_unwritten(error);
    throw;
  }
}

void GraphState::run(const Where& where, const Place& place) {
  const std::shared_ptr<const GraphPlan> plan = current_plan();
  for (const auto prepare : recording_.preparations) prepare(where.stream());
  for (const Event& event : recording_.events)
    place.timeline.wait(*Handles::state(event), Need::kData);
  if (plan->stages.size() == 1) {
    Part& all = *plan->stages.front().part;
    std::optional<Error> refusal;
    if (&all.device() == &place.device && all.try_run(where, place, nullptr, nullptr, refusal))
      return;
  }
  if (const auto found = launch_by_parts(recording_, *plan, where, place))
    count_on_less_room(*plan, *found);
}

}  // namespace ferry::detail
