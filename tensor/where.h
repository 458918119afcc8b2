// The `where` of an access: a stream, or a device's default stream.
#pragma once

#include "ferry/framework/device.h"
#include "ferry/framework/stream.h"
#include "ferry/framework/trace.h"

namespace ferry {

namespace detail {
struct Place;
}

/// A parameter type only: it refers to the handle it was made from.
class Where {
 public:
  Where(const Stream& stream, detail::CallSite site = {}) noexcept
      : stream_(&stream), site_(site) {}
  Where(const Device& device, detail::CallSite site = {}) noexcept
      : device_(&device), site_(site) {}

  Stream stream() const { return stream_ ? *stream_ : device_->default_stream(); }

 private:
  friend struct detail::Place;
  const Stream* stream_ = nullptr;
  const Device* device_ = nullptr;
  detail::CallSite site_;  // For the trace.
};

}  // namespace ferry
