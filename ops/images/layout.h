// How a batch of images lies in memory, and work on a few of them at a time.
#pragma once

#include <functional>
#include <initializer_list>

#include "ferry/ferry.h"

namespace ferry::ops::images {

/// NCHW or NHWC. Weights have the same two orders.
enum class Order : std::uint8_t { kPlanes, kPixels };

/// Whichever suits `x` better, which need not be dense.
Order order_of(const AnyView& x);

/// With its axes in that order.
AnyView in_order(const AnyView& x, Order order);

/// Uninitialised, with the axes of `shape` as always.
AnyView new_images(DType dtype, const Shape& shape, Order order);

/// `x` itself if it has that type and is dense in that order, and otherwise a copy that is.
AnyView packed(const char* operation, const Stream& stream, const AnyView& x, DType dtype,
               Order order);
/// The same for an output, which is not copied.
AnyView packed_like(const AnyView& out, DType dtype, Order order);

/// Where to write `out`: itself, or a temporary if it overlaps one of `inputs`. Work that fails
/// midway then leaves those whole. Throws now what reading them would.
AnyView stand_in(const Device& device, const AnyView& out,
                 std::initializer_list<const AnyView*> inputs);
/// Copies `written` to `out`, unless it is that already.
void deliver(const char* operation, const Stream& stream, const AnyView& written,
             const AnyView& out);

/// The type that they all have, or else float32.
DType common_type(std::initializer_list<const AnyView*> views);

/// Some images of a batch. `{}` stays so.
AnyView some_of(const AnyView& batch, Interval images);

/// Calls `work` for runs of `count` images that fit the device, where all of them take `bytes` and
/// any run takes `shared_bytes` more. If there is no room after all, it starts again with shorter
/// runs. Returns false if not even one image fits.
bool in_runs(const Device& device, std::int64_t count, std::size_t bytes, std::size_t shared_bytes,
             const std::function<void(Interval)>& work);

using Inputs = std::array<AnyView, 2>;

/// For a layer that treats each image by itself: calls `work(stream, order, inputs, out)` with
/// operands of one type that are dense in that order and do not overlap. It does so in runs that
/// fit the device, or else on the host. The second input may be `{}`.
void by_images(
    const char* operation, const Stream& stream, const Inputs& inputs, const AnyView& out,
    const std::function<void(const Stream&, Order, const Inputs&, const AnyView&)>& work);

}  // namespace ferry::ops::images
