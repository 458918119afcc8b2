// The one pool of threads that runs all of the library's work on the host.
//
// It grows at once to a thread for each core and 16 more. Tasks are the user's code and may wait
// for each other, so it goes beyond that, a thread at a time, while no queued task gets to start.
// A thread ends after two idle seconds. Nothing joins them, so no destructor waits at exit.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <functional>

namespace ferry::detail {

/// Submitting one allocates nothing. It may be submitted again once `run` has been entered.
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
/// For a thread of the pool, which will run the task itself if no other does.
void submit_from_pool(Task& task) noexcept;

/// `function` must not throw. Throws as `submit` does.
void run_in_pool(std::function<void()> function);
/// The same for help that is of use only at once. Returns false if it would have to queue.
bool try_run_in_pool(std::function<void()> function) noexcept;

/// Whether tasks are queuing for a thread. Only a thread of the pool may ask.
bool pool_has_backlog() noexcept;

/// How many the process was allowed to use when this was first called.
int cores() noexcept;

}  // namespace ferry::detail
