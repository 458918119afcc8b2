// `Access`: the guard that makes a tensor's elements usable on one device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"
#include "ferry/tensor/shape.h"
#include "ferry/tensor/strides.h"
#include "ferry/tensor/where.h"

namespace boost {
class any;
}

namespace ferry {
namespace detail {

struct AnyRequests;
struct CapturedLease;
class Copy;
struct Guards;
class HandleBase;
class Storage;
class Timeline;

enum class Mode : std::uint8_t { kRead, kReadWrite, kWriteOnly };

/// One tensor or view of a request, and how the work uses it.
struct Operand {
  const HandleBase* handle;
  Mode mode;
};

/// An open claim on a storage, and the address of the claimed bytes. Ferry's own launches use bare
/// leases, which they close themselves.
struct FERRY_API Lease {
  /// Marks the access as exported to another library. A conflicting request then throws
  /// `kAccessConflict` instead of waiting.
  void disown() const;
  std::shared_ptr<void> retain() const;

  Storage* storage = nullptr;  // Null if the access is empty or has ended.
  Timeline* timeline = nullptr;
  Copy* copy = nullptr;               // Set once the memory is ready.
  CapturedLease* captured = nullptr;  // In place of a claim and a copy, while a graph is captured.
  const boost::any* memory = nullptr;
  void* data = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  std::uint32_t claim = 0;
  bool records = false;  // Record an event at the end, since another stream may wait for it.
};

/// The state of an `Access`: a lease that closes itself.
struct FERRY_API Guard : Lease {
  Guard() noexcept = default;
  Guard(Guard&& other) noexcept { take(other); }
  Guard& operator=(Guard&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~Guard() {
    if (storage) release();
  }

  void take(Guard& other) noexcept {
    static_cast<Lease&>(*this) = std::exchange(static_cast<Lease&>(other), {});
    stream = std::move(other.stream);
    exceptions = std::exchange(other.exceptions, -1);
    on_host = std::exchange(other.on_host, true);
    dense = std::exchange(other.dense, true);
    strides = std::move(other.strides);
  }
  void release() noexcept;
  void detach() noexcept;
  void attach() noexcept;
  /// Whether it is open on the elements of `handle`, with the axes in the same order.
  bool is_on(const HandleBase& handle) const;
  [[noreturn]] void throw_no_address() const;
  [[noreturn]] void throw_no_span() const;
  [[noreturn]] void throw_no_axis(std::size_t axis) const;
  [[noreturn]] void throw_wrong_memory(const std::type_info& wanted) const;

  std::shared_ptr<StreamState> stream;
  int exceptions = -1;  // For `write_only`: `std::uncaught_exceptions()` when it began.
  bool on_host = true;
  bool dense = true;  // Whether the handle is dense, and so the elements are in memory too.
  Strides strides;
};

/// Opens a guard for every operand, or throws and opens none. Each of `leases` is a `Guard`.
FERRY_API void acquire(const Where& where, std::span<const Operand> operands,
                       std::span<Lease* const> leases);
FERRY_API void acquire(const Where& where, Operand operand, Guard& guard);

}  // namespace detail

/// A guard that keeps the elements of a tensor or view at one address on one device. `read`,
/// `read_write`, `write_only` and `acquire` return guards, and `T` is const for a read.
///
/// The address is valid only while the guard lives. Enqueue the work that uses it on the guard's
/// stream before the guard ends; the work itself may finish later. Ending the guard tells Ferry
/// that later accesses must come after that work. If an exception ends a `write_only` guard, its
/// write does not count: the elements keep their old values where another device still has those,
/// and are otherwise uninitialised.
///
/// A guard can be moved but not copied, and may outlive the tensor, stream and device handles. It
/// may end on any thread. To detect deadlocks, Ferry assumes that the thread which opened a guard
/// will end it, unless you call `detach`.
///
/// No member blocks, except that ending the last guard of a borrowed tensor with no handle left
/// waits for the work on that memory (see `wrap_memory`).
template <class T>
class Access {
 public:
  /// A guard of nothing.
  Access() noexcept = default;

  /// The address of the first element on the device, or null if there are no elements. Throws
  /// `kUnsupported` if the backend's memory has no addresses, as on OpenCL. Use `memory` and
  /// `offset` there.
  T* data() const& {
    if (!guard_.data && guard_.bytes != 0) guard_.throw_no_address();
    return static_cast<T*>(guard_.data);
  }
  /// The elements as a span. Throws `kInvalidArgument` unless the access is on the host, and is to
  /// a tensor or a dense view.
  std::span<T> span() const& {
    if (!guard_.on_host || !guard_.dense) guard_.throw_no_span();
    return {data(), size()};
  }
  /// The distance in elements from one index to the next along `axis`. Element (i, j) is
  /// `data()[i * stride(0) + j * stride(1)]`. For `AnyTensor` and `AnyView`, whose `data()` points
  /// to bytes, multiply by the size of an element. Throws `kInvalidShape` if there is no such axis.
  std::int64_t stride(std::size_t axis) const {
    const std::span<const std::int64_t> all = guard_.strides.values();
    if (axis >= all.size()) guard_.throw_no_axis(axis);
    return all[axis];
  }
  /// The backend's object for the block of memory that holds the elements, which start at
  /// `offset()` in it. `Memory` is the backend's own type, or `boost::any` for the same with its
  /// type erased. Throws `kInvalidArgument` if the backend has another type, or if there are no
  /// elements.
  template <class Memory>
  const Memory& memory() const& {
    const Memory* found = nullptr;
    if constexpr (std::is_same_v<Memory, boost::any>) {
      found = guard_.memory;
    } else {
      found = any_cast<Memory>(guard_.memory);  // Found through the header that defines Memory.
    }
    if (!found) guard_.throw_wrong_memory(typeid(Memory));
    return *found;
  }
  /// Where the first element lies in `memory()`, in bytes.
  std::size_t offset() const& noexcept { return guard_.offset; }
  /// The number of elements. For `AnyTensor` and `AnyView`, the number of bytes.
  std::size_t size() const noexcept { return guard_.bytes / sizeof(T); }

  /// Keeps the memory at its address until the result is destroyed, even after the guard has ended.
  /// Meanwhile the memory is not freed, evicted or given to another tensor, and `drop` on its
  /// device throws `kAccessConflict`. Other accesses go on as usual, so the values may change or
  /// become stale. Throws `kInvalidArgument` for a guard that `Graph::capture` is capturing.
  [[nodiscard]] std::shared_ptr<void> retain() const { return guard_.retain(); }

  /// Ends the access now, leaving a guard of nothing.
  void release() noexcept { guard_.release(); }

  /// Tells Ferry that another thread may end the guard. Call it before you hand the guard to
  /// another thread or to a stream's function, or keep it across a `co_await`. A conflicting
  /// request on the thread that opened the guard then waits, instead of throwing `kAccessConflict`.
  /// If that thread in fact still has the guard, it waits for ever.
  void detach() noexcept { guard_.detach(); }
  /// Undoes `detach`, and makes the guard the calling thread's. A conflicting request on this
  /// thread throws `kAccessConflict`, and Ferry detects deadlocks that involve the guard.
  void attach() noexcept { guard_.attach(); }

  ///@{
  /// Deleted, because a temporary guard would end before its address was used. Keep the guard in a
  /// variable.
  void data() const&& = delete;
  void span() const&& = delete;
  template <class Memory>
  void memory() const&& = delete;
  void offset() const&& = delete;
  ///@}

 private:
  friend struct detail::Guards;
  detail::Guard guard_;
};

namespace detail {
/// Gives the library the `Guard` inside an `Access`.
struct Guards {
  template <class T>
  static Guard* of(Access<T>& access) noexcept {
    return &access.guard_;
  }
  template <class T>
  static const Guard* of(const Access<T>& access) noexcept {
    return &access.guard_;
  }
};
}  // namespace detail

}  // namespace ferry
