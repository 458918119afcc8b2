// The guard that makes a tensor's bytes usable on one device.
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

struct Operand {
  const HandleBase* handle;
  Mode mode;
};

/// An open access, in bytes.
struct FERRY_API Lease {
  /// From now on, a request that conflicts with this fails rather than waits.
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
  bool records = false;  // Another stream is expected to wait for this one's end.
};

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
  int exceptions = -1;  // For `write_only`: how many were in flight when it began.
  bool on_host = true;
  bool dense = true;  // The handle is, and so the memory is too.
  Strides strides;
};

/// Opens one guard for each operand, or none. Each lease is a `Guard`.
FERRY_API void acquire(const Where& where, std::span<const Operand> operands,
                       std::span<Lease* const> leases);
FERRY_API void acquire(const Where& where, Operand operand, Guard& guard);

}  // namespace detail

/// `T` is const for a read. Addresses hold only while the guard lives, and work that uses them must
/// be enqueued on its stream before it ends. It may outlive the tensor, stream and device handles.
///
/// A `write_only` guard that an exception ends publishes nothing. A guard may end on any thread,
/// but in telling a wait from a deadlock it counts as the guard of the thread that opened it, until
/// `detach` is called.
template <class T>
class Access {
 public:
  /// Guards nothing.
  Access() noexcept = default;

  /// The address of the first element on the device; null if there is none. Throws `kUnsupported`
  /// if the backend's memory has no addresses.
  T* data() const& {
    if (!guard_.data && guard_.bytes != 0) guard_.throw_no_address();
    return static_cast<T*>(guard_.data);
  }
  /// Throws `kInvalidArgument` unless the access is on the host, and to a tensor or a dense view.
  std::span<T> span() const& {
    if (!guard_.on_host || !guard_.dense) guard_.throw_no_span();
    return {data(), size()};
  }
  /// The elements from one index to the next along `axis`: element (i, j) is at
  /// `data()[i * stride(0) + j * stride(1)]`. For `AnyTensor` and `AnyView`, whose `data()` points
  /// to bytes, multiply by the element's size. Throws `kInvalidShape` if there is no such axis.
  std::int64_t stride(std::size_t axis) const {
    const std::span<const std::int64_t> all = guard_.strides.values();
    if (axis >= all.size()) guard_.throw_no_axis(axis);
    return all[axis];
  }
  /// The backend's own memory type, or `boost::any` for that type erased. Throws
  /// `kInvalidArgument` if it is another type, or the tensor is empty.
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
  /// Where the elements start in `memory`, in bytes.
  std::size_t offset() const& noexcept { return guard_.offset; }
  /// The number of elements.
  std::size_t size() const noexcept { return guard_.bytes / sizeof(T); }

  /// Until the result is destroyed, the memory is not freed, evicted or given to another tensor,
  /// and `drop` on its device is `kAccessConflict`. It promises nothing about the contents.
  [[nodiscard]] std::shared_ptr<void> retain() const { return guard_.retain(); }

  /// Ends the access now, leaving a guard of nothing.
  void release() noexcept { guard_.release(); }

  /// Call this before you hand the guard to another thread, to a stream's function, or across a
  /// `co_await`. It then counts as no thread's, so a conflicting request waits for it even on the
  /// thread that opened it. If that thread still has the guard, it waits for ever.
  void detach() noexcept { guard_.detach(); }
  /// Makes it the calling thread's, so that this thread's conflicting requests are
  /// `kAccessConflict` again, and deadlocks that involve it are found.
  void attach() noexcept { guard_.attach(); }

  // A temporary guard would be gone before its address was used.
  void data() const&& = delete;
  void span() const&& = delete;
  template <class Memory>
  void memory() const&& = delete;
  void offset() const&& = delete;

 private:
  friend struct detail::Guards;
  detail::Guard guard_;
};

namespace detail {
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
