// The internal forms of a tensor or view, and of a `Where`.
#pragma once

#include <memory>

#include "ferry/tensor/detail/storage.h"
#include "ferry/tensor/view.h"

namespace ferry::detail {

/// The storage and the bytes that a handle refers to. The handle must not be empty.
struct Elements {
  explicit Elements(const HandleBase& handle)
      : storage(storage_of(handle)), bytes(range_of(handle)) {
    if (!handle.dense_) bytes = footprint_of(static_cast<const ViewBase&>(handle));
  }

  static Storage& storage_of(const HandleBase& handle) noexcept { return *handle.storage_; }
  /// The bytes of a dense handle.
  static Range range_of(const HandleBase& handle) noexcept {
    return {handle.offset_, handle.offset_ + handle.bytes_};
  }

  /// Sets `strides` to the handle's strides in a copy whose extent is `extent`. The handle may be
  /// empty.
  static void strides_in(const HandleBase& handle, const Footprint& extent,
                         std::span<std::int64_t> strides) noexcept {
    handle.dense_ ? dense_strides(handle.shape(), strides)
                  : packed_strides(static_cast<const ViewBase&>(handle), extent, strides);
  }

  static void dense_strides(const Shape& shape, std::span<std::int64_t> strides) noexcept {
    const std::span<const std::int64_t> extents = shape.extents();
    std::int64_t step = 1;
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      strides[axis] = step;
      step *= std::max<std::int64_t>(extents[axis], 1);
    }
  }

  /// The pointer that keeps the handle's storage alive.
  static const std::shared_ptr<Storage>& owner_of(const HandleBase& handle) noexcept {
    return handle.storage_;
  }
  /// A view of `bytes` of a storage, with one byte as its element.
  static AnyView view_of(std::shared_ptr<Storage> storage, const Footprint& bytes);

  /// Gives a view a new shape and strides, which must stay within its storage.
  static void restride(ViewBase& view, Shape shape, std::span<const std::int64_t> strides);

  Storage& storage;
  Footprint bytes;

 private:
  static Footprint footprint_of(const ViewBase& view);
  static void packed_strides(const ViewBase& view, const Footprint& extent,
                             std::span<std::int64_t> strides) noexcept;
};

/// A `Where`, resolved to its stream and device.
struct Place {
  explicit Place(const Where& where)
      : Place(where.stream_ ? &Handles::state(*where.stream_) : nullptr, where.device_,
              where.site_) {}

  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  /// Set if the `Where` was a device.
  const std::shared_ptr<StreamState> default_stream;
  /// Keeps the stream alive. It is `default_stream`, or else the user's handle to the stream.
  const std::shared_ptr<StreamState>& owner;
  StreamState& stream;
  DeviceState& device;
  Timeline& timeline;
  const CallSite& site;

 private:
  Place(const std::shared_ptr<StreamState>* handle, const Device* fallback, const CallSite& site)
      : default_stream(handle ? nullptr : Handles::state(*fallback)->default_stream()),
        owner(handle ? *handle : default_stream),
        stream(*owner),
        device(*stream.device),
        timeline(*stream.timeline),
        site(site) {}
};

}  // namespace ferry::detail
