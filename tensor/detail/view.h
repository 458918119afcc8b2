// The internal forms of a tensor handle and of a `Where`.
#pragma once

#include <memory>

#include "ferry/tensor/detail/storage.h"
#include "ferry/tensor/tensor_base.h"

namespace ferry::detail {

/// Of a tensor that is not empty.
struct View {
  explicit View(const TensorBase& tensor) noexcept
      : storage(*tensor.storage_), range{tensor.offset_, tensor.offset_ + tensor.bytes_} {}

  Storage& storage;
  Range range;
};

struct Place {
  explicit Place(const Where& where)
      : Place(where.stream_ ? &Handles::state(*where.stream_) : nullptr, where.device_,
              where.site_) {}

  /// Null for a device's default stream.
  const std::shared_ptr<StreamState>* owner;
  StreamState& stream;
  DeviceState& device;
  Timeline& timeline;
  const CallSite& site;

 private:
  Place(const std::shared_ptr<StreamState>* handle, const Device* fallback, const CallSite& site)
      : owner(handle),
        stream(handle ? **handle : Handles::state(*fallback)->default_stream()),
        device(*stream.device),
        timeline(*stream.timeline),
        site(site) {}
};

}  // namespace ferry::detail
