// What tensors and views have in common: a storage, and which of its elements they name.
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

/// Handles to one storage may be used from any threads. As with `std::shared_ptr`, a const handle
/// can write elements, and one handle must not be changed while another thread uses it.
class FERRY_API HandleBase {
 public:
  const Shape& shape() const noexcept { return shape_; }
  DType dtype() const noexcept { return dtype_; }
  /// The number of elements.
  std::size_t size() const noexcept { return bytes_ / dtype_.size; }
  std::size_t size_bytes() const noexcept { return bytes_; }
  const std::string& name() const noexcept;

  /// Whether the elements follow each other in row-major order, with no gaps. A tensor's always do.
  bool is_dense() const noexcept { return dense_; }
  /// Whether writes are refused, as they are to memory that was borrowed as const.
  bool is_read_only() const noexcept;
  /// The devices on which the storage has memory.
  std::vector<Device> devices() const;

  /// Whether the two share any bytes. Exact: two columns of one matrix do not overlap. Two wraps of
  /// the same memory do.
  bool overlaps(const HandleBase& other) const noexcept {
    if (bytes_ == 0 || other.bytes_ == 0) return false;
    if (storage_ != other.storage_ || !dense_ || !other.dense_) return overlaps_slowly(other);
    return offset_ < other.offset_ + other.bytes_ && other.offset_ < offset_ + bytes_;
  }

  /// Whether they are the very same bytes, in the same order.
  bool aliases(const HandleBase& other) const noexcept {
    return storage_ == other.storage_ && offset_ == other.offset_ && bytes_ == other.bytes_ &&
           dense_ == other.dense_ && (dense_ || has_order_of(other));
  }

  /// Enqueues the copy of `from`, which has the same shape and type, to these elements on the
  /// device of `where`. The two may overlap: the result is as if `from` had been read first.
  /// Blocks and throws as `acquire` does, or throws `kInvalidShape` or `kInvalidArgument`. If it
  /// fails part of the way, these elements are as after a `write_only` that an exception ended.
  void copy_from(const Where& where, const HandleBase& from) const;

  /// Starts moving the stale bytes to the device of `where`, beside that stream's work. Bytes that
  /// nobody wrote are passed over. Blocks and throws as an access on a stream does.
  void prefetch(const Where& where) const;
  /// Frees the whole storage's memory on `device`, also if this is a part of it, after saving to
  /// the host what is current only there. Blocks for conflicting guards, and until it is saved. The
  /// host's copy is saved to another device that has one; if none does, that is `kInvalidArgument`.
  void drop(const Device& device, CallSite site = {}) const;
  /// Brings borrowed or adopted memory up to date for these elements, and blocks until no work
  /// touches them. Does nothing to any other tensor. Throws as a read does.
  void write_back(CallSite site = {}) const;

  /// Forgets the contents of these elements and keeps the memory. Blocks and throws as `write_only`
  /// does for conflicting guards.
  void discard() const;
  /// Whether a read on `device` would need nothing from another. Never blocks.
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
  bool dense_ = true;  // Only a `ViewBase` can have it false, and then has the strides.
  Shape shape_;
};

/// The three accesses of `Self`, which is a `HandleBase` with elements of type `T`.
template <class Self, class T>
class Accessible {
 public:
  using element_type = T;

  /// Each enqueues the transfers and waits that `where` needs, for these elements alone. It blocks
  /// for other threads' guards that conflict or hold the room that it needs. It blocks for a device
  /// if `where` is the host's default stream, and otherwise only to get memory, to stage memory
  /// that is not pinned, or where the backend cannot hold a stream. Throws `kUninitialized`,
  /// `kAccessConflict`, `kOutOfMemory`, `kNoMemorySyncRoute`, or the failure of work that it
  /// depends on, and then leaves the tensor as it was.
  ///
  /// For a view, ask the access for the strides: they differ when it has been given compact memory.
  [[nodiscard]] Access<const T> read(const Where& where) const {
    return open<const T>(where, Mode::kRead);
  }
  [[nodiscard]] Access<T> read_write(const Where& where) const {
    return open<T>(where, Mode::kReadWrite);
  }
  /// Transfers nothing: every element must be written.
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
