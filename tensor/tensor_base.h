// What `SharedTensor` and `AnyTensor` have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"
#include "ferry/tensor/access.h"
#include "ferry/tensor/dtype.h"
#include "ferry/tensor/shape.h"

namespace ferry::detail {

struct View;

/// Handles to one storage may be used from any threads. As with `std::shared_ptr`, a const handle
/// can write elements, and one handle must not be changed while another thread uses it.
class FERRY_API TensorBase {
 public:
  const Shape& shape() const noexcept { return shape_; }
  DType dtype() const noexcept { return dtype_; }
  /// The number of elements.
  std::size_t size() const noexcept { return bytes_ / dtype_.size; }
  std::size_t size_bytes() const noexcept { return bytes_; }
  const std::string& name() const noexcept;

  /// Whether writes are refused, as they are to memory that was borrowed as const.
  bool is_read_only() const noexcept;
  /// The devices on which the storage has memory.
  std::vector<Device> devices() const;

  /// Whether the two share any bytes.
  bool overlaps(const TensorBase& other) const noexcept {
    return storage_ == other.storage_ && bytes_ != 0 && other.bytes_ != 0 &&
           offset_ < other.offset_ + other.bytes_ && other.offset_ < offset_ + bytes_;
  }

  /// Whether they are the very same bytes.
  bool aliases(const TensorBase& other) const noexcept {
    return storage_ == other.storage_ && offset_ == other.offset_ && bytes_ == other.bytes_;
  }

  /// Changes this handle only. Throws `kInvalidShape` if the number of elements would change.
  void reshape(Shape shape);
  /// Gives this handle fresh, uninitialised storage. Other handles keep the old. Throws
  /// `kInvalidShape` if it would be too large.
  void resize(Shape shape);

  /// Starts moving the stale bytes to the device of `where`, beside that stream's work. Bytes that
  /// nobody wrote are passed over. Waits for conflicting guards as a read does, but for no device.
  void prefetch(const Where& where) const;
  /// Frees the storage's memory on `device`, after saving to the host what is current only there.
  /// Blocks until it is saved. The host's copy is saved to another device that has one; if none
  /// does, that is `kInvalidArgument`.
  void drop(const Device& device, CallSite site = {}) const;
  /// Brings borrowed or adopted memory up to date for this view, and blocks until no work touches
  /// it. Does nothing to any other tensor. Throws as a read does.
  void write_back(CallSite site = {}) const;

  /// Forgets this view's contents and keeps the memory. Blocks and throws as `write_only` does for
  /// conflicting guards.
  void discard() const;
  /// Whether a read on `device` would need nothing from another. Never blocks.
  bool is_current(const Device& device) const;

 protected:
  /// Of shape [0], as is a handle that has been moved from.
  explicit TensorBase(DType dtype) noexcept;
  TensorBase(DType dtype, Shape shape, std::string name);
  TensorBase(const TensorBase&) = default;
  TensorBase(TensorBase&& other) noexcept;
  TensorBase& operator=(const TensorBase& other);
  TensorBase& operator=(TensorBase&& other) noexcept;
  ~TensorBase() = default;

  void narrow(std::int64_t begin, std::int64_t end);
  void replace_with_clone(const CallSite& site);
  void require(DType dtype) const;

  template <class T>
  Access<T> open(const Where& where, Mode mode) const {
    Access<T> access;
    const Operand operand{this, mode};
    Lease* const guard = Guards::of(access);
    detail::acquire(where, {&operand, 1}, {&guard, 1});
    return access;
  }

 private:
  friend struct View;

  std::shared_ptr<Storage> storage_;
  std::size_t offset_ = 0;
  std::size_t bytes_ = 0;
  DType dtype_;
  Shape shape_;
};

/// The functions that mention the element type or the handle's own.
template <class Self, class T>
class TensorHandle : public TensorBase {
 public:
  using element_type = T;

  /// Rows [begin, end), sharing storage and tracking. Throws `kInvalidShape`.
  [[nodiscard]] Self slice(std::int64_t begin, std::int64_t end) const {
    Self view(static_cast<const Self&>(*this));
    view.narrow(begin, end);
    return view;
  }
  /// A copy with storage of its own, made on the devices that hold the data. Blocks only for
  /// what it copies on the host, and for conflicting guards. Throws `kAccessConflict`,
  /// `kOutOfMemory`, or the failure of work that it depends on.
  [[nodiscard]] Self clone(CallSite site = {}) const {
    Self copy(static_cast<const Self&>(*this));
    copy.replace_with_clone(site);
    return copy;
  }

  /// Each enqueues the transfers and waits that `where` needs. It blocks for another thread's
  /// conflicting guard, and for devices only if `where` is the host's default stream.
  /// Throws `kUninitialized`, `kAccessConflict`, `kOutOfMemory`, `kNoMemorySyncRoute`, or the
  /// failure of work that it depends on, and then leaves the tensor as it was.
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
  explicit TensorHandle(DType dtype) noexcept : TensorBase(dtype) {}
  explicit TensorHandle(const TensorBase& other) : TensorBase(other) {}
  TensorHandle(DType dtype, Shape shape, std::string name)
      : TensorBase(dtype, std::move(shape), std::move(name)) {}
};

}  // namespace ferry::detail
