// The optional abilities of a backend, found through `Extensible::extension`.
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

/// Device: its memory has addresses. Without this, `Access::data` is `kUnsupported`.
class FERRY_API IAddressing {
 public:
  virtual ~IAddressing() = default;
  virtual void* address(const boost::any& memory) = 0;
};

/// Device: it can use memory that the user allocated. Without this, `borrow` is `kUnsupported`.
class FERRY_API IImporting {
 public:
  virtual ~IImporting() = default;
  /// A handle that frees nothing. Throws `kInvalidArgument` if it can tell that the address is
  /// wrong.
  virtual boost::any import_memory(void* address, std::size_t bytes) = 0;
};

/// Device: it can keep addresses with no memory behind them. A graph needs that for a tensor whose
/// address a function has captured. Without this, such a tensor's memory stays allocated, outside
/// the budget, for as long as the graph lives.
class FERRY_API IReserving {
 public:
  virtual ~IReserving() = default;
  /// As `alloc_memory`, but nothing will touch it before `commit`.
  virtual boost::any reserve_memory(std::size_t bytes) = 0;
  /// Throws `kOutOfMemory`. Calls to this and to `decommit` alternate.
  virtual void commit(const boost::any& memory) = 0;
  /// The contents may be lost. No work is using them.
  virtual void decommit(const boost::any& memory) noexcept = 0;
};

/// Device: it copies faster, or without blocking, from host memory that is pinned.
class FERRY_API IPinning {
 public:
  virtual ~IPinning() = default;
  /// Devices that give the same value share their pins.
  virtual const void* pin_domain() const { return this; }
  /// Pins whole pages until the result is destroyed, which may be after this device is. Holding on
  /// to `pages` keeps them from being freed, unless its `use_count()` is 0: that is the user's own
  /// memory, whose pin must end before the result's destructor returns. Returns null if it cannot
  /// pin; copies must still work.
  ///
  /// One `FlatBox` may be pinned in several parts, or only in part. No region or box of a copy
  /// then crosses the edge of a part.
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
  struct Axis {
    std::size_t count = 1;
    std::size_t source_pitch = 0;
    std::size_t target_pitch = 0;
  };

  std::size_t source_offset = 0;
  std::size_t target_offset = 0;
  std::size_t width = 0;
  Axis rows = {};
  Axis planes = {};
};

/// Throws `kInvalidArgument` unless every box lies inside memory of these sizes.
FERRY_API void check_pitched(std::span<const PitchedRegion> boxes, std::size_t source_size,
                             std::size_t target_size);

/// Device: it copies a box without being told of each row. Without this, the core gives
/// `MemorySync` a region for each row.
///
/// The core calls `pitched_in` only where `sync_in` has a route, and `pitched_out` where `sync_out`
/// has. Either may return `kNoRoute`, having enqueued nothing, to get the rows instead.
class FERRY_API IPitchedCopies {
 public:
  virtual ~IPitchedCopies() = default;
  virtual SyncResult pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                                std::span<const PitchedRegion> boxes, IStream& stream) = 0;
  virtual SyncResult pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                                 std::span<const PitchedRegion> boxes, IStream& stream) = 0;
};

/// Device: the pool poisons its memory between one tensor and the next, to expose stale pointers
/// and reads of what was never written.
class FERRY_API IPoisoning {
 public:
  virtual ~IPoisoning() = default;
  /// In the order of `stream`, or at once if that is null.
  virtual void poison(const boost::any& memory, IStream* stream) = 0;
};

/// Device: a profiler is watching, and wants Ferry's transfers, evictions and launches by name.
class FERRY_API IProfiler {
 public:
  virtual ~IProfiler() = default;
  /// Ranges nest, on each thread.
  virtual void begin_range(const std::string& name) noexcept = 0;
  virtual void end_range() noexcept = 0;
};

/// Stream: it runs host functions itself. One that throws fails the stream.
/// With neither this nor `IGates`, `Stream::enqueue` and waits for foreign events block the caller.
class FERRY_API IHostFunctions {
 public:
  virtual ~IHostFunctions() = default;
  virtual void enqueue(std::function<void()> function) = 0;
};

/// Stream: the host can hold it up. The core builds host functions and event bridges from this.
class FERRY_API IGates {
 public:
  virtual ~IGates() = default;
  /// Holds later work until the result is destroyed, which may be after the stream is.
  virtual std::shared_ptr<void> close_gate() = 0;
};

/// Stream: its owner can put it in a state where Ferry must not use it.
class FERRY_API IStreamCheck {
 public:
  virtual ~IStreamCheck() = default;
  /// Throws if so. The core calls this before it enqueues or waits.
  virtual void check_usable() = 0;
  /// The same before every access, which may enqueue nothing. This is on the hot path.
  virtual void check_access() = 0;
};

/// Work that a stream has captured, with the addresses that it had then. Destroying it does not
/// cancel its launches.
class FERRY_API IGraph : public Extensible {
 public:
  /// Enqueues the work on any stream of its device, or throws having enqueued nothing.
  virtual void launch(IStream& stream) = 0;
  /// Whether a stream that is capturing can take `launch`.
  virtual bool can_be_captured() const { return false; }
};

/// Stream: it can record work in place of running it, as CUDA's graphs do. Its device has
/// `IAddressing`. Without this, a graph enqueues its commands one by one, and cannot take work that
/// is enqueued behind the core's back.
class FERRY_API ICapturing {
 public:
  virtual ~ICapturing() = default;
  /// Until `end_capture`, the kernels, copies and vendor's calls that this thread enqueues are
  /// recorded. The core records no event and enqueues no wait meanwhile.
  virtual void begin_capture() = 0;
  /// The work from here to the next call is a step, and steps are numbered from 0. It must follow
  /// those that `after` lists, and may run beside any others.
  virtual void begin_step(std::span<const std::size_t> after) = 0;
  /// Null if there was no work. The capture has ended even if this throws.
  virtual std::unique_ptr<IGraph> end_capture() = 0;
};

class FERRY_API ITimedEvent : public IEvent {
 public:
  /// By the device's clock. Both events have been passed, and are of one device.
  virtual double seconds_since(ITimedEvent& earlier) = 0;
};

/// Stream: it can time its work. Without this, `timed_launch` is `kUnsupported`.
class FERRY_API ITiming {
 public:
  virtual ~ITiming() = default;
  virtual std::shared_ptr<ITimedEvent> record_timed() = 0;
};

/// One argument of a launch.
struct KernelArgument {
  /// The bytes to pass: for a tensor, its address.
  const void* value = nullptr;
  std::size_t size = 0;
  bool is_tensor = false;
  /// A tensor's memory, null if it is empty, and where in it the tensor starts.
  const boost::any* memory = nullptr;
  std::size_t offset = 0;
};

class FERRY_API IKernel : public Extensible {
 public:
  /// Enqueues the kernel, or throws having enqueued nothing. The grid is never empty.
  virtual void launch(IStream& stream, const LaunchConfig& config,
                      std::span<const KernelArgument> arguments) = 0;
};

namespace detail {

/// Kernel: it knows which parameters are numbers, so the core can refuse one of the wrong kind.
class FERRY_API INumberParameters {
 public:
  virtual ~INumberParameters() = default;
  /// One for each argument of a launch. Valid while the kernel lives.
  virtual std::span<const Number> numbers() const noexcept = 0;
};

/// Kernel: it can tell that it would refuse a launch, so that a graph hears of it at the call.
class FERRY_API ILaunchCheck {
 public:
  virtual ~ILaunchCheck() = default;
  /// Looks at no tensor's memory.
  virtual void check_launch(const LaunchConfig& config,
                            std::span<const KernelArgument> arguments) const = 0;
};

/// Kernel: in a backend's graph it may start before the work that it follows has ended, and read
/// some of its tensors at once.
class FERRY_API IEarlyStart {
 public:
  virtual ~IEarlyStart() = default;
  /// As `launch`. Bit `i` of `settled` is set if no work of that graph writes argument `i`.
  virtual void launch_early(IStream& stream, const LaunchConfig& config,
                            std::span<const KernelArgument> arguments, std::uint64_t settled) = 0;
};

FERRY_API IKernel& backend_of_kernel(const Kernel& kernel) noexcept;

}  // namespace detail

/// The core keeps a module alive as long as its kernels, and its device as long as the module.
class FERRY_API IModule : public Extensible {
 public:
  /// Throws `kInvalidArgument` if there is no such kernel.
  virtual std::unique_ptr<IKernel> kernel(const std::string& name) = 0;
};

/// Device: it compiles and launches kernels. The core caches the modules.
class FERRY_API ICompiler {
 public:
  virtual ~ICompiler() = default;
  /// Throws `kCompile` with the compiler's log.
  virtual std::unique_ptr<IModule> compile(std::string_view source,
                                           const std::vector<std::string>& options) = 0;
};

}  // namespace ferry
