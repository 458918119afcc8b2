// The handles that order work: streams and events.
#pragma once

#include <functional>
#include <memory>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"

namespace ferry {

namespace detail {
struct Stamp;
/// The address of this variable identifies `T` among the objects attached to a stream or device.
template <class T>
inline char key_of_attached = 0;
}  // namespace detail

class Device;

/// A point in a stream, from `Stream::record`. It may outlive the stream. Cheap to copy, and safe
/// to use from any thread.
class FERRY_API Event : public detail::Handle<const detail::Stamp> {
 public:
  using Handle::Handle;

  /// Whether the work before the point has finished. Never blocks. If that work failed, throws its
  /// failure.
  bool query() const;
  /// Blocks until the work before the point has finished. If that work failed, throws its failure.
  /// Throws `kAccessConflict` in a function of the event's own stream that comes before the point.
  void synchronize() const;
};

/// A queue of work that runs in order. Cheap to copy, and safe to use from any thread. Its work
/// goes on after its last handle has gone.
///
/// When some of its work fails, the stream stays failed. The failure is thrown to whoever next
/// waits for the stream or needs data that it wrote. From then on the stream refuses new work:
/// `enqueue`, `record` and `wait` throw the same error. Those three and `synchronize` also throw
/// `kUnsupported` for a CUDA stream that the program is capturing with CUDA's own API.
class FERRY_API Stream : public detail::Handle<detail::StreamState> {
 public:
  using Handle::Handle;

  /// The device that the stream belongs to. Neither throws nor blocks.
  Device device() const;

  /// Runs `function` on the host, after the stream's earlier work and before its later work. If the
  /// function throws, the stream fails: an `Error` keeps its code, and any other exception becomes
  /// `kDevice`. Throws `kInvalidArgument` if `function` is empty.
  ///
  /// Acquire tensors outside the function, and capture their addresses. A function that waits for a
  /// guard or another stream holds up this stream, and deadlocks if what it waits for depends on
  /// this stream.
  ///
  /// Does not block, with two exceptions. The host's default stream runs the function at once, and
  /// passes on what it throws. A backend with neither `IHostFunctions` nor `IGates` blocks for the
  /// earlier work, and runs the function on the calling thread.
  void enqueue(std::function<void()> function) const;

  /// Returns an event for the point after all work enqueued so far. Does not block. Throws
  /// `kInvalidArgument` if this thread is capturing the stream into a `Graph`.
  Event record() const;
  /// Makes the stream's later work wait for `event`, which may be of any device. If the work before
  /// the event fails, so does this stream. If that work is already known to have failed, this call
  /// throws its failure.
  ///
  /// Does not block, with two exceptions: the host's default stream, and a stream whose backend
  /// declines the event and has neither `IHostFunctions` nor `IGates`. Those block until the event
  /// has completed, and throw its failure.
  void wait(const Event& event) const;
  /// Blocks until all work enqueued so far has finished, and throws the stream's failure, if any.
  /// Throws `kInvalidArgument` if this thread is capturing the stream into a `Graph`, and
  /// `kAccessConflict` in a function that this stream is running.
  void synchronize() const;

  /// The one object of type `T` that is kept with this stream, such as a library's handle. The
  /// first call gets it from `make()`, which returns a `std::shared_ptr<T>` or
  /// `std::unique_ptr<T>`. If threads race, each may call `make`, but all get the same object.
  /// Blocks and throws as `make` does, and throws `kInvalidArgument` if `make` returns null.
  ///
  /// - The object is destroyed with the stream's last handle, when work may still be running.
  /// - Keep the `Stream` while you use the object, because a device replaces a default stream that
  ///   has failed.
  /// - The object must not hold anything that keeps the stream alive. For a default stream, that
  ///   includes a tensor with memory on the device.
  /// - Each shared library gets an object of its own, unless it exports `T`.
  template <class T, class Make>
  T& attached(const Make& make) const {
    return *static_cast<T*>(
        find_attached(&detail::key_of_attached<T>, [&] { return std::shared_ptr<T>(make()); }));
  }

 private:
  void* find_attached(const void* key, const std::function<std::shared_ptr<void>()>& make) const;
};

}  // namespace ferry
