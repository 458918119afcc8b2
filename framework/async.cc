#include "ferry/framework/async.h"

#include "ferry/framework/detail/watch.h"

namespace ferry {

void detail::Awaiter::await_suspend(std::coroutine_handle<> coroutine) const {
  watch(*Handles::state(event_), Callback::kMayBlock, coroutine);
}

std::future<void> when_done(const Event& event) {
  const auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  detail::watch(*detail::Handles::state(event), detail::Callback::kQuick, [promise, event] {
    try {
      event.synchronize();
      promise->set_value();
    } catch (...) {
      promise->set_exception(std::current_exception());
    }
  });
  return future;
}

}  // namespace ferry
