// Waiting for many events without a thread for each.
#pragma once

#include <memory>

#include "ferry/framework/backend.h"
#include "ferry/framework/detail/thread_pool.h"

namespace ferry::detail {

/// Offered by an event that can submit a task when it completes, so that nothing has to poll it.
class INotifying {
 public:
  virtual ~INotifying() = default;
  /// Returns false, and forgets the task, if it has been passed already.
  virtual bool submit_when_passed(Task& task) = 0;
};

/// Makes a task that is running on the pool wait for `event`. Returns false if the event has
/// completed or failed, and the task then goes on. Returns true if the task has been set aside: it
/// must return at once, and is run again when the event completes or fails.
bool park(Task& task, const std::shared_ptr<IEvent>& event) noexcept;

}  // namespace ferry::detail
