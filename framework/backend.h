// The contract that every backend implements: it moves bytes and orders work, and never sees a
// tensor.
//
// "The core" is the part of Ferry that calls a backend. It may call any virtual function here from
// any thread, and the function reports failure by throwing `Error`. The core keeps an `IDevice`
// alive as long as the device's streams, events and memory, and keeps memory alive until the work
// that uses it has ended.
#pragma once

#include <boost/any.hpp>
#include <boost/type_index.hpp>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"
#include "ferry/framework/hardware.h"
#include "ferry/framework/stream.h"

namespace ferry {

/// A backend's object that can offer optional interfaces, called extensions. They are declared in
/// `ferry/framework/extensions.h`.
class FERRY_API Extensible {
 public:
  virtual ~Extensible() = default;

  /// Returns this object's implementation of the interface `type`, or null if it has none. The
  /// result must stay valid as long as this object. Implement it with `offer`.
  virtual void* extension(const boost::typeindex::type_index& /*type*/) { return nullptr; }
};

/// The `Extension` that `object` offers, or null. Only calls `object.extension`.
template <class Extension>
Extension* find_extension(Extensible& object) {
  return static_cast<Extension*>(object.extension(boost::typeindex::type_id<Extension>()));
}

/// Implements `Extensible::extension` for a class that derives from each of `Extensions`. Neither
/// throws nor blocks.
///
/// ```cpp
/// void* extension(const boost::typeindex::type_index& type) override {
///   return ferry::offer<ferry::IAddressing, ferry::IPinning>(this, type);
/// }
/// ```
template <class... Extensions, class Self>
void* offer(Self* self, const boost::typeindex::type_index& type) {
  void* found = nullptr;
  ((type == boost::typeindex::type_id<Extensions>() ? found = static_cast<Extensions*>(self)
                                                    : found),
   ...);
  return found;
}

/// A backend's event: a point in a stream. It may outlive the stream.
///
/// `query` and `synchronize` throw only if work before the point failed, and only once all of that
/// work has stopped touching memory.
class FERRY_API IEvent : public Extensible {
 public:
  /// Whether all work before the point has ended. Never blocks.
  virtual bool query() = 0;
  /// Blocks until all work before the point has ended.
  virtual void synchronize() = 0;
};

/// A backend's stream: a queue whose work runs in order. Once some work has failed, every later
/// event must report the failure. Destroying a stream does not cancel its work.
class FERRY_API IStream : public Extensible {
 public:
  /// Returns an event for the point after everything enqueued so far. Calls to one stream's
  /// `record` never overlap.
  virtual std::shared_ptr<IEvent> record() = 0;
  /// Makes later work wait for `event`, without blocking the caller. If the event fails, so does
  /// this stream. Return false for an event that this backend cannot wait for, such as another
  /// backend's: the core then arranges the wait through `IGates` or `IHostFunctions`, or else
  /// blocks the caller.
  virtual bool wait(const std::shared_ptr<IEvent>& event) = 0;
  /// Blocks until everything enqueued so far has ended. Throws as `IEvent::synchronize` does.
  virtual void synchronize() { record()->synchronize(); }
};

/// One contiguous piece of a copy. The pieces of one call do not overlap in the target.
struct Region {
  std::size_t source_offset = 0;  ///< In bytes from the start of the source memory.
  std::size_t target_offset = 0;  ///< In bytes from the start of the target memory.
  std::size_t size = 0;           ///< In bytes.
};

/// A backend's answer to a request for a copy.
enum class SyncResult {
  kEnqueued,  ///< The copy is on the stream.
  kNoRoute,   ///< This backend cannot make the copy, and has enqueued nothing.
};

class IDevice;

/// Copies between a device's memory and that of another device, which may be the same device or the
/// host.
///
/// In both functions, `stream` belongs to this device. The result must depend only on the pair of
/// devices, because the core asks once, with no regions, and remembers the answer.
class FERRY_API MemorySync {
 public:
  virtual ~MemorySync() = default;

  /// Enqueues a copy from `source`, on `other`, into this device's `target`.
  virtual SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                             std::span<const Region> regions, IStream& stream) = 0;
  /// Enqueues a copy from this device's `source` into `target`, on `other`.
  virtual SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                              std::span<const Region> regions, IStream& stream) = 0;
};

/// Throws `kInvalidArgument` unless every region lies inside a source and a target of these sizes
/// in bytes. Does not block.
FERRY_API void check_regions(std::span<const Region> regions, std::size_t source_size,
                             std::size_t target_size);

/// A backend's open device: it allocates memory, makes streams and copies.
class FERRY_API IDevice : public MemorySync, public Extensible {
 public:
  /// Describes the device.
  virtual Hardware hardware() const = 0;
  /// Allocates `bytes`, which may be zero. Returns a handle of the backend's own memory type, whose
  /// last copy frees the memory. Throws `kOutOfMemory` when there is no room.
  virtual boost::any alloc_memory(std::size_t bytes) = 0;
  /// Makes a new stream on the device.
  virtual std::unique_ptr<IStream> create_stream() = 0;
  /// Called when the device's last user has gone, its work has ended and its memory is freed. The
  /// destructor may run later, because other devices' streams may still hold this device's events.
  virtual void close() noexcept {}
};

/// A backend as a whole: it has a name, and lists and opens its devices.
class FERRY_API IFramework : public Extensible {
 public:
  /// The part of a device's name before the colon. It consists of letters, digits, `_` and `-`, and
  /// is not `auto`.
  virtual std::string name() const = 0;
  /// Lists the devices present. When there are none, throws an `Error` that says why.
  virtual std::vector<Hardware> hardware() = 0;
  /// Opens the device whose `Hardware::id` is `id`. Throws `kNoDevice` when there is no such
  /// device.
  virtual std::shared_ptr<IDevice> open(int id) = 0;
};

/// Adds a backend for `open` and `backends` to find. Does not block. Throws `kInvalidArgument` if
/// `framework` is null, or its name is malformed or taken.
FERRY_API void register_backend(std::shared_ptr<IFramework> framework);

/// Makes a `Device` that `open` does not know of. The call does not block, but destroying the
/// device's last handle waits for its work. Throws `kInvalidArgument` if `backend` is null, and
/// `kIo` if the file that `FERRY_TRACE` names cannot be written.
FERRY_API Device make_device(std::shared_ptr<IDevice> backend);

/// Refers to a device without keeping it alive, like `std::weak_ptr`. With it, a backend can return
/// the same `Device` when the user wraps one native context twice. No member throws or blocks.
class WeakDevice {
 public:
  /// Refers to no device.
  WeakDevice() = default;
  /// Refers to `device`.
  explicit WeakDevice(const Device& device) : state_(detail::Handles::state(device)) {}

  /// Whether the device has gone, or there never was one.
  bool expired() const noexcept { return state_.expired(); }
  /// The device, or nothing if `expired()`.
  std::optional<Device> lock() const noexcept {
    const auto state = state_.lock();
    return state ? std::optional(Device(state)) : std::nullopt;
  }

 private:
  std::weak_ptr<detail::DeviceState> state_;
};

/// Makes a `Stream` of `device` from a stream that the backend created outside
/// `IDevice::create_stream`, for example with a priority. Does not block. Throws `kInvalidArgument`
/// if `backend` is null.
FERRY_API Stream make_stream(const Device& device, std::unique_ptr<IStream> backend);

/// Throws if `stream` refuses new work: either its failure has already been thrown once, or the
/// backend's `IStreamCheck` objects. Call it before you enqueue work directly on the backend's
/// stream. Does not block.
FERRY_API void check_usable(const Stream& stream);

///@{
/// The backend's object behind a handle, valid while the handle lives. Neither throws nor blocks.
FERRY_API IDevice& backend_of(const Device& device);
FERRY_API IStream& backend_of(const Stream& stream);
///@}

}  // namespace ferry
