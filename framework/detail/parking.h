// Waiting for many events without a thread for each.
#pragma once

#include <memory>

#include "ferry/framework/backend.h"
#include "ferry/framework/detail/thread_pool.h"

namespace ferry::detail {

/// Event: it can submit a task when it is passed.
class INotifying {
 public:
  virtual ~INotifying() = default;
  /// Returns false, and forgets the task, if it has been passed already.
  virtual bool submit_when_passed(Task& task) = 0;
};

/// For a task that is running on the pool. Returns false once `event` has been passed, well or
/// badly. If it returns true instead, the task must return at once, and is run again at that point.
bool park(Task& task, const std::shared_ptr<IEvent>& event) noexcept;

}  // namespace ferry::detail
