// The members that all tensors and views have. `SharedTensor`, `AnyTensor`, `TensorView` and
// `AnyView` inherit them. Use the members through those four classes: the names of the base classes
// may change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"
#include "ferry/tensor/access.h"
#include "ferry/tensor/dtype.h"
#include "ferry/tensor/shape.h"

namespace ferry {

namespace detail {

struct Elements;

/// A reference to some elements of a *storage*, which is the data that a tensor shares with its
/// slices, its views and the copies of its handle. A parameter of this type takes any tensor or
/// view.
///
/// Handles to one storage may be used from any threads. As with `std::shared_ptr`, a const handle
/// can write elements, and one handle must not be changed while another thread uses it.
class FERRY_API HandleBase {
 public:
  /// The extent of each axis.
  const Shape& shape() const noexcept { return shape_; }
  /// The type of the elements.
  DType dtype() const noexcept { return dtype_; }
  /// The number of elements.
  std::size_t size() const noexcept { return bytes_ / dtype_.size; }
  /// The number of bytes in the elements, without any gaps between them.
  std::size_t size_bytes() const noexcept { return bytes_; }
  /// The name that the tensor was created with, or an empty string. Errors and the trace show it.
  const std::string& name() const noexcept;

  /// Whether the elements follow each other in row-major order, with no gaps. This is always true
  /// of a tensor, and may be true of a view.
  bool is_dense() const noexcept { return dense_; }
  /// Whether writes are refused, as they are to memory that was borrowed as const.
  bool is_read_only() const noexcept;
  /// The devices on which any part of the storage has memory, whether or not its values there are
  /// current. Does not block, and throws no `Error`.
  std::vector<Device> devices() const;

  /// Whether this and `other`, which is any tensor or view, share any bytes. The answer is exact:
  /// two columns of one matrix do not overlap, and two tensors that borrow the same memory do.
  bool overlaps(const HandleBase& other) const noexcept {
    if (bytes_ == 0 || other.bytes_ == 0) return false;
    if (storage_ != other.storage_ || !dense_ || !other.dense_) return overlaps_slowly(other);
    return offset_ < other.offset_ + other.bytes_ && other.offset_ < offset_ + bytes_;
  }

  /// Whether this and `other`, which is any tensor or view, are the same bytes of the same storage,
  /// in the same order. Their shapes may differ.
  bool aliases(const HandleBase& other) const noexcept {
    return storage_ == other.storage_ && offset_ == other.offset_ && bytes_ == other.bytes_ &&
           dense_ == other.dense_ && (dense_ || has_order_of(other));
  }

  /// Enqueues a copy of the elements of `from`, which is any tensor or view, to these elements on
  /// the device of `where`. The two may overlap: the result is as if all of `from` had been read
  /// first.
  ///
  /// Blocks and throws as `read` of `from` and `write_only` of these elements do. Also throws
  /// `kInvalidShape` if the shapes differ, and `kInvalidArgument` if the element types do. If the
  /// copy fails part of the way, these elements keep their old values where another device still
  /// has those, and are otherwise uninitialised.
  void copy_from(const Where& where, const HandleBase& from) const;

  /// Starts bringing these elements to the device of `where`, so that a later access there finds
  /// them current. The transfer runs beside the work on that stream. Elements that nobody has
  /// written are skipped. Inside `Graph::capture`, it does nothing on the captured stream, or for
  /// elements that captured work writes.
  ///
  /// Blocks and throws as `read` on a device's stream does, except that it never throws
  /// `kUninitialized`.
  void prefetch(const Where& where) const;
  /// Frees the storage's memory on `device`, even if this handle names only a part of the storage.
  /// Borrowed memory stays. Values that are current only on `device` are first saved to the host.
  /// If `device` is the host, they are saved to another device that has memory for the storage.
  /// Leave out `site`, which gives the trace the caller's line.
  ///
  /// Blocks until other threads' conflicting guards have ended and the values are saved. Throws:
  ///
  /// - `kInvalidArgument` if the host's values have no other device to go to, or if this thread is
  ///   capturing a graph that uses these elements;
  /// - `kAccessConflict` if the wait could never end, or if `Access::retain` holds the memory;
  /// - `kOutOfMemory`, `kNoMemorySyncRoute` or `kDevice` if the values cannot be saved.
  void drop(const Device& device, CallSite site = {}) const;
  /// For a tensor over your own memory (see `borrow` and `adopt`), copies the newest values of
  /// these elements into that memory. Does nothing to any other tensor. Leave out `site`, which
  /// gives the trace the caller's line.
  ///
  /// Blocks until no enqueued work reads or writes these elements in your memory. Throws as `read`
  /// does, except that it never throws `kUninitialized`.
  void write_back(CallSite site = {}) const;

  /// Forgets the values of these elements on every device, and keeps the memory. Until they are
  /// written again, reading them throws `kUninitialized` and evicting them costs no transfer.
  ///
  /// Blocks until other threads' guards on these elements have ended. Throws `kAccessConflict` if
  /// that wait could never end, and `kInvalidArgument` for a read-only tensor or inside
  /// `Graph::capture`.
  void discard() const;
  /// Whether `device` has the newest value of every element, or will have once the work that is
  /// already enqueued has ended. A `read` there then needs nothing from another device. Never
  /// blocks.
  bool is_current(const Device& device) const;

 protected:
  /// Of shape [0], as is a handle that has been moved from.
  explicit HandleBase(DType dtype) noexcept;
  HandleBase(DType dtype, Shape shape, std::string name);
  HandleBase(const HandleBase&) = default;
  HandleBase(HandleBase&& other) noexcept;
  HandleBase& operator=(const HandleBase& other);
  HandleBase& operator=(HandleBase&& other) noexcept;
  ~HandleBase() = default;

  void require(DType dtype) const;
  void require_size_of(const Shape& shape) const;
  /// Such as "tensor 'x' of float32 [4, 2]".
  std::string describe() const;

 private:
  friend struct Elements;
  friend class TensorBase;
  friend class ViewBase;

  bool overlaps_slowly(const HandleBase& other) const noexcept;
  bool has_order_of(const HandleBase& other) const noexcept;

  std::shared_ptr<Storage> storage_;
  std::size_t offset_ = 0;  // Of the first element, in bytes.
  std::size_t bytes_ = 0;
  DType dtype_;
  bool dense_ = true;  // If false, this object is a `ViewBase`, which has the strides.
  Shape shape_;
};

/// The three accesses of `Self`, which is a `HandleBase` with elements of type `T`.
template <class Self, class T>
class Accessible {
 public:
  /// What an access points to: `T` for `SharedTensor<T>` and `TensorView<T>`, and `std::byte` for
  /// `AnyTensor` and `AnyView`.
  using element_type = T;

  /// Makes the newest values of these elements readable on the device of `where`, and returns a
  /// guard with their address. It enqueues the transfers and waits that the stream needs. Enqueue
  /// your own work on that stream before the guard ends. For a view, take the strides from
  /// `Access::stride`, because they can differ from one access to the next.
  ///
  /// Blocks while another thread's guard conflicts with the access, or holds device memory that the
  /// access needs. On the host's default stream, it also blocks until the values have arrived. On
  /// any other stream it waits for a device only to get memory, to stage host memory that is not
  /// pinned, or if the backend cannot make one stream wait for another.
  ///
  /// If it throws, the tensor is as it was. It throws:
  ///
  /// - `kUninitialized` if an element has never been written, or has been discarded;
  /// - `kAccessConflict` if waiting could never end, as for a conflicting guard of this thread's
  ///   own;
  /// - `kOutOfMemory` if the device has no room, even after evicting other tensors;
  /// - `kNoMemorySyncRoute` if no backend can bring the values to the device;
  /// - `kInvalidArgument` for an access that `Graph::capture` refuses;
  /// - the failure, usually `kDevice`, of the stream or of work that the values depend on.
  [[nodiscard]] Access<const T> read(const Where& where) const {
    return open<const T>(where, Mode::kRead);
  }
  /// As `read`, and the work may also change the elements. When the guard ends, their copies on
  /// other devices become stale. Blocks and throws as `read` does, and throws `kInvalidArgument`
  /// for a read-only tensor.
  [[nodiscard]] Access<T> read_write(const Where& where) const {
    return open<T>(where, Mode::kReadWrite);
  }
  /// As `read_write`, but the old values are not transferred, so the work must write every element.
  /// Blocks and throws as `read_write` does, except that it never throws `kUninitialized`.
  [[nodiscard]] Access<T> write_only(const Where& where) const {
    return open<T>(where, Mode::kWriteOnly);
  }

 private:
  friend Self;
  Accessible() = default;

  template <class Element>
  Access<Element> open(const Where& where, Mode mode) const {
    Access<Element> access;
    detail::acquire(where, {static_cast<const Self*>(this), mode}, *Guards::of(access));
    return access;
  }
};

}  // namespace detail
}  // namespace ferry
