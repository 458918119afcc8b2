// The one pool of threads that runs all of the library's work on the host.
//
// It grows at once to a thread for each core and 16 more. Tasks are the user's code and may wait
// for each other, so it goes beyond that, a thread at a time, while no queued task gets to start.
// A thread ends after two idle seconds. Nothing joins them, so no destructor waits at exit.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <functional>

namespace ferry::detail {

/// A piece of work for the pool. Submitting a task allocates nothing, and it may be submitted again
/// as soon as its `run` has started.
class Task : public boost::intrusive::list_base_hook<
                 boost::intrusive::link_mode<boost::intrusive::normal_link>> {
 public:
  virtual void run() noexcept = 0;

  /// A coroutine often blocks until a stream has done something. So coroutines never get all the
  /// threads, and streams do not queue behind them.
  bool is_coroutine = false;

 protected:
  ~Task() = default;
};

/// Throws `kDevice` if the task needs a new thread and the system refuses.
void submit(Task& task);
/// Like `submit`, but only for callers on a thread of the pool. It cannot fail: if no thread can be
/// started, the task is queued, and the caller's thread runs it later.
void submit_from_pool(Task& task) noexcept;

/// `function` must not throw. Throws as `submit` does.
void run_in_pool(std::function<void()> function);
/// Like `run_in_pool`, for work that is useful only if it starts at once. Returns false instead of
/// queuing it.
bool try_run_in_pool(std::function<void()> function) noexcept;

/// Whether tasks are queuing for a thread. Only a thread of the pool may ask.
bool pool_has_backlog() noexcept;

/// The number of cores that the process was allowed to use when this was first called.
int cores() noexcept;

}  // namespace ferry::detail
