// The handles that order work: streams and events.
#pragma once

#include <functional>
#include <memory>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"

namespace ferry {

namespace detail {
struct Stamp;
/// Its address stands for `T`.
template <class T>
inline char key_of_attached = 0;
}  // namespace detail

class Device;

/// A point in a stream. It may outlive the stream.
class FERRY_API Event : public detail::Handle<const detail::Stamp> {
 public:
  using Handle::Handle;

  /// Whether the work before the point has finished. Never blocks. Throws that work's failure.
  bool query() const;
  /// Blocks until it has. Throws that work's failure.
  void synchronize() const;
};

/// A queue of work that runs in order. Cheap to copy, and safe to use from any thread. Its work
/// goes on after its last handle has gone.
///
/// A failure sticks. It is thrown to whoever next waits for the stream or needs what it wrote, and
/// from then on the stream refuses new work with the same error.
class FERRY_API Stream : public detail::Handle<detail::StreamState> {
 public:
  using Handle::Handle;

  Device device() const;

  /// Runs `function` on the host, after earlier work and before later work. If it throws, the
  /// stream fails. Acquire tensors outside it and capture their addresses: a function that itself
  /// waits for a guard or a stream holds this one up, and deadlocks if that depends on this one.
  /// The host's default stream runs it at once, and passes on what it throws. If the backend has
  /// neither `IHostFunctions` nor `IGates`, this blocks for earlier work and runs it here.
  void enqueue(std::function<void()> function) const;

  /// The point after all work so far. Throws if the stream refuses new work.
  Event record() const;
  /// Holds later work until `event`, of any device, and fails with it. The host's default stream
  /// blocks instead, and throws the event's failure. So does a stream whose backend declines the
  /// event and has neither `IHostFunctions` nor `IGates`.
  void wait(const Event& event) const;
  /// Blocks until all work so far has finished. Throws the stream's failure.
  void synchronize() const;

  /// This stream's one `T`, such as a library's handle. The first call gets it from `make()`, which
  /// returns a `std::shared_ptr<T>` or `std::unique_ptr<T>`. If threads race, each may make one,
  /// and all get the first. Blocks and throws as `make` does.
  ///
  /// It is destroyed with the stream's last handle, when work may still be running. A device holds
  /// its default stream only until that fails, so keep the `Stream` while you use the object. The
  /// object must not hold what keeps it alive, which for a default stream includes a tensor on the
  /// device. Each shared library has its own, unless it exports `T`.
  template <class T, class Make>
  T& attached(const Make& make) const {
    return *static_cast<T*>(
        find_attached(&detail::key_of_attached<T>, [&] { return std::shared_ptr<T>(make()); }));
  }

 private:
  void* find_attached(const void* key, const std::function<std::shared_ptr<void>()>& make) const;
};

}  // namespace ferry
