// The optional abilities of a backend, found through `Extensible::extension`.
//
// Each interface's comment says which object offers it. The rules at the top of backend.h apply to
// every virtual function here.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferry/framework/backend.h"
#include "ferry/framework/kernel.h"

namespace ferry {

/// Offered by a device whose memory has addresses. Without it, `Access::data` throws
/// `kUnsupported`.
class FERRY_API IAddressing {
 public:
  virtual ~IAddressing() = default;
  /// The address of the first byte of `memory`, which is a handle of this device.
  virtual void* address(const boost::any& memory) = 0;
};

/// Offered by a device that can use memory that the user allocated. Without it, `borrow` throws
/// `kUnsupported`.
class FERRY_API IImporting {
 public:
  virtual ~IImporting() = default;
  /// Returns a handle to the user's memory, which frees nothing. Throws `kInvalidArgument` if the
  /// backend can tell that the address is wrong.
  virtual boost::any import_memory(void* address, std::size_t bytes) = 0;
};

/// Offered by a device that can keep a range of addresses with no memory behind it.
///
/// A `Graph` uses this to evict a tensor whose address must not change, because a captured function
/// holds that address. Without it, such a tensor's memory stays allocated, outside the budget, for
/// as long as the graph lives.
class FERRY_API IReserving {
 public:
  virtual ~IReserving() = default;
  /// Like `IDevice::alloc_memory`, but only the addresses are needed: nothing touches the memory
  /// before `commit`. Every function that takes the device's memory must accept the result.
  virtual boost::any reserve_memory(std::size_t bytes) = 0;
  /// Puts memory behind a handle from `reserve_memory`. Throws `kOutOfMemory` when there is no
  /// room. For each handle, calls to `commit` and `decommit` alternate.
  virtual void commit(const boost::any& memory) = 0;
  /// Gives up the memory and keeps the addresses. The contents may be lost. No work is using them.
  virtual void decommit(const boost::any& memory) noexcept = 0;
};

/// Offered by a device that copies faster, or without blocking, when host memory is pinned
/// (page-locked). Without it, copies use the host's memory as it is.
class FERRY_API IPinning {
 public:
  virtual ~IPinning() = default;
  /// Identifies the devices that share pins: memory that one device has pinned counts as pinned for
  /// every device that returns the same value.
  virtual const void* pin_domain() const { return this; }
  /// Pins `bytes` of whole pages until the result is destroyed, which may be after this device is.
  /// Returns null if it cannot pin; copies must then still work.
  ///
  /// Keeping a copy of `pages` keeps the pages from being freed, so the backend may unpin later.
  /// The exception is when `pages.use_count()` is 0. That is the user's own memory, whose pin must
  /// end before the result's destructor returns.
  ///
  /// One `FlatBox` may be pinned in several parts, or only in part. No region or box of a copy then
  /// crosses the edge of a part.
  virtual std::shared_ptr<void> pin(const std::shared_ptr<void>& pages, std::size_t bytes) = 0;
};

/// One box of a copy, in bytes: `planes.count` planes of `rows.count` rows of `width` bytes. Row
/// `r` of plane `p` starts at `source_offset + p * planes.source_pitch + r * rows.source_pitch` in
/// the source, and likewise in the target.
///
/// No two rows overlap on either side. Nothing else is promised about the pitches: in a transposing
/// copy, the rows are further apart than the planes on one side. An axis whose count is 1 may have
/// any pitch, and no count or width is zero.
struct PitchedRegion {
  /// How a row, or a plane, repeats.
  struct Axis {
    std::size_t count = 1;         ///< How many rows or planes there are.
    std::size_t source_pitch = 0;  ///< Bytes from the start of one to the next, in the source.
    std::size_t target_pitch = 0;  ///< The same in the target.
  };

  std::size_t source_offset = 0;  ///< Where the first row starts in the source.
  std::size_t target_offset = 0;  ///< Where the first row starts in the target.
  std::size_t width = 0;          ///< The contiguous bytes in each row.
  Axis rows = {};                 ///< The rows of each plane.
  Axis planes = {};               ///< The planes of the box.
};

/// Throws `kInvalidArgument` unless every box lies inside a source and a target of these sizes in
/// bytes. Does not block.
FERRY_API void check_pitched(std::span<const PitchedRegion> boxes, std::size_t source_size,
                             std::size_t target_size);

/// Offered by a device that can copy a strided box from one description. Without it, the core
/// passes `MemorySync` a `Region` for each row.
///
/// The core calls `pitched_in` only for pairs of devices that `sync_in` accepts, and `pitched_out`
/// only for those that `sync_out` accepts. Either may still return `kNoRoute`, having enqueued
/// nothing, and the core then passes the rows.
class FERRY_API IPitchedCopies {
 public:
  virtual ~IPitchedCopies() = default;
  /// Like `MemorySync::sync_in`, for boxes.
  virtual SyncResult pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                                std::span<const PitchedRegion> boxes, IStream& stream) = 0;
  /// Like `MemorySync::sync_out`, for boxes.
  virtual SyncResult pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                                 std::span<const PitchedRegion> boxes, IStream& stream) = 0;
};

/// Offered by a device that wants memory overwritten when the pool passes it from one tensor to the
/// next. That exposes stale pointers, and reads of bytes that were never written.
class FERRY_API IPoisoning {
 public:
  virtual ~IPoisoning() = default;
  /// Fills `memory` with a recognisable pattern, in the order of `stream`, or at once if `stream`
  /// is null.
  virtual void poison(const boost::any& memory, IStream* stream) = 0;
};

/// Offered by a device while a profiler is watching. The core then names its transfers, evictions
/// and launches to the profiler.
class FERRY_API IProfiler {
 public:
  virtual ~IProfiler() = default;
  /// Opens a named range on the calling thread. Ranges nest.
  virtual void begin_range(const std::string& name) noexcept = 0;
  /// Closes the calling thread's innermost range.
  virtual void end_range() noexcept = 0;
};

/// Offered by a stream that can run host functions itself. With neither this nor `IGates`,
/// `Stream::enqueue` and waits for other backends' events block the caller.
class FERRY_API IHostFunctions {
 public:
  virtual ~IHostFunctions() = default;
  /// Runs `function` after earlier work and before later work. If it throws, the stream fails.
  virtual void enqueue(std::function<void()> function) = 0;
};

/// Offered by a stream that the host can pause. The core runs a host function, or waits for another
/// backend's event, by closing a gate on the stream and opening it afterwards.
class FERRY_API IGates {
 public:
  virtual ~IGates() = default;
  /// Keeps later work from starting until the result is destroyed, which may be after the stream
  /// is.
  virtual std::shared_ptr<void> close_gate() = 0;
};

/// Offered by a stream that its owner can put in a state where Ferry must not use it, such as a
/// CUDA stream that the program is capturing.
class FERRY_API IStreamCheck {
 public:
  virtual ~IStreamCheck() = default;
  /// Throws if the stream is in such a state. The core calls this before it enqueues or waits.
  virtual void check_usable() = 0;
  /// The same check before every access to a tensor, even one that enqueues nothing. It is on the
  /// hot path, so it must be fast.
  virtual void check_access() = 0;
};

/// Work that `ICapturing` has recorded, with the addresses that the work had then. Destroying it
/// does not cancel its launches.
class FERRY_API IGraph : public Extensible {
 public:
  /// Enqueues the work on any stream of its device, or throws having enqueued nothing.
  virtual void launch(IStream& stream) = 0;
  /// Whether `launch` also works on a stream that is capturing, and so makes this graph a part of
  /// another.
  virtual bool can_be_captured() const { return false; }
};

/// Offered by a stream that can record work instead of running it, as CUDA's stream capture does.
/// Its device must offer `IAddressing`.
///
/// Without it, a `Graph` enqueues its commands one by one, and cannot include work that the user
/// enqueues directly on the backend's stream.
class FERRY_API ICapturing {
 public:
  virtual ~ICapturing() = default;
  /// Starts recording the kernels, copies and vendor library calls that this thread enqueues. Until
  /// `end_capture`, the core records no event and enqueues no wait on the stream.
  virtual void begin_capture() = 0;
  /// Starts a step, which is the work enqueued from here until the next `begin_step` or
  /// `end_capture`. Steps are numbered from 0. This step must run after the steps listed in
  /// `after`, and may run concurrently with any others. A capture may have no steps at all, and its
  /// work then runs in the order in which it was enqueued.
  virtual void begin_step(std::span<const std::size_t> after) = 0;
  /// Stops recording, even if it throws. Returns the recorded work, or null if there was none.
  virtual std::unique_ptr<IGraph> end_capture() = 0;
};

/// An event that also notes when its stream reached it.
class FERRY_API ITimedEvent : public IEvent {
 public:
  /// The time from `earlier` to this event, by the device's clock. The core calls it only when both
  /// events belong to one device and have completed.
  virtual double seconds_since(ITimedEvent& earlier) = 0;
};

/// Offered by a stream that can time its work. Without it, `timed_launch` throws `kUnsupported`.
class FERRY_API ITiming {
 public:
  virtual ~ITiming() = default;
  /// Like `IStream::record`, for an event that has a time.
  virtual std::shared_ptr<ITimedEvent> record_timed() = 0;
};

/// One argument of a launch.
struct KernelArgument {
  /// Points to the bytes to pass. For a tensor, those bytes are its address.
  const void* value = nullptr;
  /// How many bytes `value` points to.
  std::size_t size = 0;
  /// Whether the argument is a tensor rather than a plain value.
  bool is_tensor = false;
  /// For a tensor, the handle of its memory. Null if the tensor is empty.
  const boost::any* memory = nullptr;
  /// For a tensor, where it starts in `memory`, in bytes.
  std::size_t offset = 0;
};

/// A backend's kernel, from `IModule::kernel`.
class FERRY_API IKernel : public Extensible {
 public:
  /// Enqueues the kernel, or throws having enqueued nothing. The grid is never empty.
  virtual void launch(IStream& stream, const LaunchConfig& config,
                      std::span<const KernelArgument> arguments) = 0;
};

namespace detail {

/// Offered by a kernel that knows which of its parameters are numbers, so that the core can refuse
/// an integer for a floating-point parameter, and the reverse.
class FERRY_API INumberParameters {
 public:
  virtual ~INumberParameters() = default;
  /// One for each argument of a launch. Valid while the kernel lives.
  virtual std::span<const Number> numbers() const noexcept = 0;
};

/// Offered by a kernel that can check a launch without making it. A launch that is being captured
/// then throws at the call, and not when the graph runs.
class FERRY_API ILaunchCheck {
 public:
  virtual ~ILaunchCheck() = default;
  /// Throws what `IKernel::launch` would throw for these arguments. Looks at no tensor's memory.
  virtual void check_launch(const LaunchConfig& config,
                            std::span<const KernelArgument> arguments) const = 0;
};

/// Offered by a kernel that, in a backend's graph, may start before the preceding work has ended,
/// and may read some of its tensors without waiting for that work.
class FERRY_API IEarlyStart {
 public:
  virtual ~IEarlyStart() = default;
  /// As `launch`. Bit `i` of `settled` is set if no work of that graph writes argument `i`.
  virtual void launch_early(IStream& stream, const LaunchConfig& config,
                            std::span<const KernelArgument> arguments, std::uint64_t settled) = 0;
};

FERRY_API IKernel& backend_of_kernel(const Kernel& kernel) noexcept;

}  // namespace detail

/// A backend's compiled code. The core keeps a module alive as long as its kernels, and the device
/// as long as the module.
class FERRY_API IModule : public Extensible {
 public:
  /// Looks up a kernel. Throws `kInvalidArgument` if there is none of that name.
  virtual std::unique_ptr<IKernel> kernel(const std::string& name) = 0;
};

/// Offered by a device that compiles and launches kernels. Without it, `Device::compile` throws
/// `kUnsupported`.
class FERRY_API ICompiler {
 public:
  virtual ~ICompiler() = default;
  /// Compiles `source`. The core caches the result. Throws `kCompile` with the compiler's log.
  virtual std::unique_ptr<IModule> compile(std::string_view source,
                                           const std::vector<std::string>& options) = 0;
};

}  // namespace ferry
