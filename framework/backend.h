// The contract that every backend implements: bytes and ordering, never tensors.
//
// Any function here may be called from any thread, and reports failure by throwing `Error`.
// The core keeps an `IDevice` alive as long as its streams, events and memory, and keeps memory
// alive until the work that uses it has ended.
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

/// Offers optional abilities; see extensions.h.
class FERRY_API Extensible {
 public:
  virtual ~Extensible() = default;

  /// The interface named by `type`, or null. It lives as long as this object.
  virtual void* extension(const boost::typeindex::type_index& /*type*/) { return nullptr; }
};

template <class Extension>
Extension* find_extension(Extensible& object) {
  return static_cast<Extension*>(object.extension(boost::typeindex::type_id<Extension>()));
}

/// Implements `extension` for a class that derives from `Extensions`.
template <class... Extensions, class Self>
void* offer(Self* self, const boost::typeindex::type_index& type) {
  void* found = nullptr;
  ((type == boost::typeindex::type_id<Extensions>() ? found = static_cast<Extensions*>(self)
                                                    : found),
   ...);
  return found;
}

/// A point in a stream. It may outlive the stream.
///
/// Both functions throw only if work before the point failed, and only once all of that work has
/// stopped touching memory.
class FERRY_API IEvent : public Extensible {
 public:
  /// Whether the point has been passed. Never blocks.
  virtual bool query() = 0;
  /// Blocks until the point has been passed.
  virtual void synchronize() = 0;
};

/// A queue whose work runs in order. A failure sticks: every later event reports it.
/// Destroying a stream does not cancel its work. Calls to one stream's `record` never overlap.
class FERRY_API IStream : public Extensible {
 public:
  /// An event for the point after everything enqueued so far.
  virtual std::shared_ptr<IEvent> record() = 0;
  /// Holds later work until `event`, without blocking the caller; if the event fails, so does this
  /// stream. Returns false to decline an event it does not know: the core then bridges it.
  virtual bool wait(const std::shared_ptr<IEvent>& event) = 0;
  /// Blocks until everything enqueued so far has ended. Throws as an event does.
  virtual void synchronize() { record()->synchronize(); }
};

/// One piece of a copy, in bytes. The pieces of one call do not overlap in the destination.
struct Region {
  std::size_t source_offset = 0;
  std::size_t target_offset = 0;
  std::size_t size = 0;
};

enum class SyncResult { kEnqueued, kNoRoute };

class IDevice;

/// Copies between a device's memory and another's, which may be the same device or the host.
///
/// `stream` belongs to this device. The answer must depend only on the pair of devices: the core
/// asks once with no regions, and remembers.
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

/// Throws `kInvalidArgument` unless every region lies inside memory of these sizes.
FERRY_API void check_regions(std::span<const Region> regions, std::size_t source_size,
                             std::size_t target_size);

class FERRY_API IDevice : public MemorySync, public Extensible {
 public:
  virtual Hardware hardware() const = 0;
  /// The backend's memory type: a handle whose last copy frees the memory. `bytes` may be zero.
  /// Throws `kOutOfMemory` when there is no room.
  virtual boost::any alloc_memory(std::size_t bytes) = 0;
  virtual std::unique_ptr<IStream> create_stream() = 0;
  /// Called when the device's last user has gone, its work has ended and its memory is freed.
  /// Other devices' streams may still hold its events, and so delay the destructor.
  virtual void close() noexcept {}
};

class FERRY_API IFramework : public Extensible {
 public:
  /// The part of a device's name before the colon: letters, digits, '_' and '-'.
  virtual std::string name() const = 0;
  /// The devices present. Throws with the reason when there are none.
  virtual std::vector<Hardware> hardware() = 0;
  /// Throws `kNoDevice` when there is no such device.
  virtual std::shared_ptr<IDevice> open(int id) = 0;
};

/// Adds a backend for `open` and `backends` to find. Throws `kInvalidArgument` if its name is
/// malformed or taken.
FERRY_API void register_backend(std::shared_ptr<IFramework> framework);

/// A device outside the registry. When its last user goes, it waits for its work and is destroyed.
FERRY_API Device make_device(std::shared_ptr<IDevice> backend);

/// Refers to a device without keeping it alive, so that wrapping one thing twice can give one
/// device.
class WeakDevice {
 public:
  WeakDevice() = default;
  explicit WeakDevice(const Device& device) : state_(detail::Handles::state(device)) {}

  bool expired() const noexcept { return state_.expired(); }
  std::optional<Device> lock() const noexcept {
    const auto state = state_.lock();
    return state ? std::optional(Device(state)) : std::nullopt;
  }

 private:
  std::weak_ptr<detail::DeviceState> state_;
};

/// A stream of `device` that the backend made in its own way.
FERRY_API Stream make_stream(const Device& device, std::unique_ptr<IStream> backend);

/// Throws if the stream takes no new work. Call it before enqueuing work behind the core's back.
FERRY_API void check_usable(const Stream& stream);

/// The backend's object behind a handle, valid while the handle lives.
FERRY_API IDevice& backend_of(const Device& device);
FERRY_API IStream& backend_of(const Stream& stream);

}  // namespace ferry
