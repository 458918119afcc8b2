// The `where` of an access: a stream, or a device's default stream.
#pragma once

#include "ferry/framework/device.h"
#include "ferry/framework/stream.h"

namespace ferry {

namespace detail {
struct Place;
}

/// A parameter type only: it refers to the handle it was made from.
class Where {
 public:
  Where(const Stream& stream) noexcept : stream_(&stream) {}
  Where(const Device& device) noexcept : device_(&device) {}

 private:
  friend struct detail::Place;
  const Stream* stream_ = nullptr;
  const Device* device_ = nullptr;
};

}  // namespace ferry
