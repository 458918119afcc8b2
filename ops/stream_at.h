// The first parameter of every operation.
#pragma once

#include <concepts>
#include <optional>

#include "ferry/framework/capturing.h"
#include "ferry/framework/device.h"
#include "ferry/framework/trace.h"

namespace ferry::ops {

/// A stream, or a device for its default stream, together with the line of the call. The trace and
/// the report name that line for all the work of the operation. A parameter type only: pass the
/// stream or the device.
class StreamAt {
 public:
  StreamAt(const Stream& stream, ferry::detail::CallSite site = {}) noexcept
      : stream_(stream), scope_(site) {}
  template <std::convertible_to<Stream> Other>
  StreamAt(const Other& other, ferry::detail::CallSite site = {})
      : converted_(other), stream_(*converted_), scope_(site) {}

  operator const Stream&() const noexcept { return stream_; }

 private:
  std::optional<Stream> converted_;
  const Stream& stream_;
  ferry::detail::SiteScope scope_;
  ferry::detail::CallScope call_{stream_};
};

}  // namespace ferry::ops
