// Work that is a plain loop over each window: pooling, and convolution in thin groups.
#pragma once

#include "ferry/ops/images/layout.h"
#include "ferry/ops/images/windows.h"

namespace ferry::ops::images {

/// The images and weights are dense in `order` and of one type. None is empty, and `out` overlaps
/// no other.
struct Sliding {
  /// With what `first`, `second` and `out` are.
  enum class Kind : std::uint8_t {
    kMaximum,          // x, {}, y
    kAverage,          // x, {}, y
    kMaximumGradient,  // x, dy, dx
    kAverageGradient,  // dy, {}, dx
    kThin,             // x, weights, y
    kDataGradient,     // dy, weights, dx
    kWeightGradient,   // x, dy, dweights
  };

  const char* name;
  Kind kind;
  Windows windows;
  Order order;
  AnyView first, second, out;
  /// The channels of x and of y in one group.
  std::int64_t inputs = 1, outputs = 1;
  bool count_padding = false;
  AnyView bias = {};  // For `kThin`. It is dense too, if given.
};

/// On the stream's device if that can, and otherwise on the host.
void slide(const Stream& stream, const Sliding& op);

/// On `native` or `sim`.
void slide_on_host(const Stream& stream, const Sliding& op);
/// On CUDA or OpenCL. Returns false, having changed nothing, if the device cannot.
bool slide_on_gpu(const Stream& stream, const Sliding& op);

}  // namespace ferry::ops::images
