// The type of every operation's first parameter.
#pragma once

#include <concepts>
#include <optional>

#include "ferry/framework/capturing.h"
#include "ferry/framework/device.h"
#include "ferry/framework/trace.h"

namespace ferry::ops {

/// A stream, together with the source line of the call that it is passed to. The trace and the
/// report name that line for all the work of the operation.
///
/// Do not make or store a `StreamAt` yourself, since it refers to its argument. Pass a `Stream`, or
/// a `Device` for its default stream, and the conversion is implicit.
class StreamAt {
 public:
  /// Refers to `stream`. Leave `site` out: its default is the caller's line.
  StreamAt(const Stream& stream, ferry::detail::CallSite site = {}) noexcept
      : stream_(stream), scope_(site) {}
  /// Takes the default stream of a `Device`. Blocks and throws as `Device::default_stream` does.
  template <std::convertible_to<Stream> Other>
  StreamAt(const Other& other, ferry::detail::CallSite site = {})
      : converted_(other), stream_(*converted_), scope_(site) {}

  /// The stream that the operation runs on.
  operator const Stream&() const noexcept { return stream_; }

 private:
  std::optional<Stream> converted_;
  const Stream& stream_;
  ferry::detail::SiteScope scope_;
  ferry::detail::CallScope call_{stream_};
};

}  // namespace ferry::ops
