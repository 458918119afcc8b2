#include "ferry/framework/async.h"

#include <pthread.h>

#include <list>

#include "ferry/framework/capturing.h"
#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/detail/watch.h"
#include "ferry/framework/error.h"

namespace ferry {
namespace {

/// The promises that are not yet kept. A forked child has no thread that would keep them.
class Promises {
 public:
  using Entry = std::list<std::promise<void>>::iterator;

  static Promises& instance() {
    detail::once([] {
      detail::the<Promises>();
      return pthread_atfork(nullptr, nullptr, [] { detail::the<Promises>().fail_all(); });
    });
    return detail::the<Promises>();
  }

  Entry add(std::promise<void> promise) {
    const std::lock_guard lock(mutex_);
    return open_.insert(open_.end(), std::move(promise));
  }

  void keep(Entry entry, const std::exception_ptr& failure) {
    const std::lock_guard lock(mutex_);
    failure ? entry->set_exception(failure) : entry->set_value();
    open_.erase(entry);
  }

 private:
  void fail_all() {
    while (!open_.empty()) {
      keep(open_.begin(), std::make_exception_ptr(Error(
                              ErrorCode::kDevice, "the process forked before the work had ended")));
    }
  }

  detail::Mutex mutex_;
  std::list<std::promise<void>> open_;
};

std::exception_ptr failure_of(const Event& event) noexcept {
  try {
    event.synchronize();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

void detail::Awaiter::await_suspend(std::coroutine_handle<> coroutine) const {
  watch(*Handles::state(event_), Callback::kCoroutine, coroutine);
}

std::future<void> when_done(const Event& event) {
  std::promise<void> promise;
  std::future<void> future = promise.get_future();
  const detail::Stamp& stamp = *detail::Handles::state(event);
  if (stamp.done()) {
    promise.set_value();
    return future;
  }
  const auto entry = Promises::instance().add(std::move(promise));
  try {
    detail::watch(stamp, detail::Callback::kQuick,
                  [entry, event] { Promises::instance().keep(entry, failure_of(event)); });
  } catch (...) {
    Promises::instance().keep(entry, std::current_exception());
    throw;
  }
  return future;
}

std::future<void> when_done(const Stream& stream) {
  detail::refuse_if_captured(stream, "when_done");
  // Unlike `record`, this leaves even a known failure to the future.
  auto stamp =
      std::make_shared<const detail::Stamp>(detail::Handles::state(stream)->timeline->now());
  stamp->mark();
  return when_done(Event(std::move(stamp)));
}

}  // namespace ferry
