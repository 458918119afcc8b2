// What a `Graph` refers to: its recording, and its plan for the room that the device has now.
#pragma once

#include "ferry/tensor/detail/graph/plan.h"

namespace ferry::detail {

class GraphState {
 public:
  /// `line` is the source line of the capture. Throws if the graph could not be launched.
  GraphState(DeviceState& device, Recording recording, const std::string& line);

  const Recording& recording() const noexcept { return recording_; }

  void require_device(const DeviceState& device) const {
    if (&device != device_.get()) refuse(device);
  }
  void launch(const Where& where, const Place& place);

 private:
  [[noreturn]] void refuse(const DeviceState& device) const;
  [[noreturn]] void refuse_unwritten(const Error& error) const;
  void run(const Where& where, const Place& place);
  std::size_t limit() const noexcept;
  std::shared_ptr<const GraphPlan> current_plan();
  void count_on_less_room(const GraphPlan& plan, std::size_t found);

  const std::shared_ptr<DeviceState> device_;
  const Recording recording_;
  const std::string name_;  // Such as "of main.cc:7", to follow the word "graph".

  SpinLock lock_;
  std::shared_ptr<const GraphPlan> plan_;
  /// The device's limit when the plan was made.
  std::size_t planned_for_;
  /// If the plan assumes less room than `planned_for_`, the number of launches until Ferry plans
  /// for all of it again. Otherwise zero.
  int launches_on_less_ = 0;
  /// How often the room has fallen short under the present limit.
  int shortages_ = 0;
};

}  // namespace ferry::detail
