// `Where`: the parameter that says on which stream an access or a launch happens.
#pragma once

#include "ferry/framework/device.h"
#include "ferry/framework/stream.h"
#include "ferry/framework/trace.h"

namespace ferry {

namespace detail {
struct Place;
}

/// A `Stream`, or a `Device` that stands for its default stream. Both convert implicitly, so pass
/// either one where a function takes a `Where`. Use it only as a parameter type, because it refers
/// to the handle that it was made from. It also notes the caller's line for errors and the trace,
/// so leave out `site`.
class Where {
 public:
  /// Refers to `stream`.
  Where(const Stream& stream, detail::CallSite site = {}) noexcept
      : stream_(&stream), site_(site) {}
  /// Refers to the default stream of `device`.
  Where(const Device& device, detail::CallSite site = {}) noexcept
      : device_(&device), site_(site) {}

  /// The stream that was given, or the device's default stream. Blocks and throws as
  /// `Device::default_stream` does.
  Stream stream() const { return stream_ ? *stream_ : device_->default_stream(); }

 private:
  friend struct detail::Place;
  const Stream* stream_ = nullptr;
  const Device* device_ = nullptr;
  detail::CallSite site_;  // For the trace.
};

}  // namespace ferry
