#include "ferry/ops/images/layout.h"

#include <algorithm>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/implementations.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/room.h"

namespace ferry::ops::images {

using std::int64_t;

Order order_of(const AnyView& x) {
  const Shape& shape = x.shape();
  if (x.size() == 0 || shape[1] == 1) return Order::kPlanes;
  if (x.is_dense()) return shape[2] * shape[3] == 1 ? Order::kPixels : Order::kPlanes;
  return x.block({{0, 1}, {0, shape[1]}, {0, 1}, {0, 1}}).is_dense() ? Order::kPixels
                                                                     : Order::kPlanes;
}

AnyView in_order(const AnyView& x, Order order) {
  return order == Order::kPlanes ? x : x.permute({0, 2, 3, 1});
}

AnyView new_images(DType dtype, const Shape& shape, Order order) {
  constexpr char kName[] = "a layer's temporary";
  if (order == Order::kPlanes) return AnyTensor(dtype, shape, kName);
  return AnyTensor(dtype, {shape[0], shape[2], shape[3], shape[1]}, kName).permute({0, 3, 1, 2});
}

AnyView packed_like(const AnyView& out, DType dtype, Order order) {
  if (out.dtype() == dtype && in_order(out, order).is_dense()) return out;
  return new_images(dtype, out.shape(), order);
}

AnyView packed(const char* operation, const Stream& stream, const AnyView& x, DType dtype,
               Order order) {
  AnyView copy = packed_like(x, dtype, order);
  if (!copy.aliases(x)) detail::evaluate(operation, stream, copy, x);
  return copy;
}

AnyView stand_in(const Device& device, const AnyView& out,
                 std::initializer_list<const AnyView*> inputs) {
  bool overlaps = false;
  for (const AnyView* x : inputs) {
    if (x->size() != 0) detail::require_readable(device, *x);
    overlaps |= x->overlaps(out);
  }
  if (!overlaps) return out;
  return out.shape().rank() == 4 ? new_images(out.dtype(), out.shape(), order_of(out))
                                 : AnyTensor(out.dtype(), out.shape());
}

void deliver(const char* operation, const Stream& stream, const AnyView& written,
             const AnyView& out) {
  if (!written.aliases(out)) detail::evaluate(operation, stream, out, written);
}

DType common_type(std::initializer_list<const AnyView*> views) {
  const DType first = (*views.begin())->dtype();
  return std::ranges::all_of(views, [&](const AnyView* x) { return x->dtype() == first; })
             ? first
             : DType::kFloat32;
}

AnyView some_of(const AnyView& batch, Interval images) {
  if (!detail::is_given(batch) || images.end - images.begin == batch.shape()[0]) return batch;
  return batch.slice(images.begin, images.end);
}

bool in_runs(const Device& device, int64_t count, std::size_t bytes, std::size_t shared_bytes,
             const std::function<void(Interval)>& work) {
  if (device.is_host()) return work({0, count}), true;
  const std::uint64_t room = detail::room_on(device), each = bytes / count + 1;
  if (shared_bytes + each > room) return false;
  // A run of images takes at most half of the room, so that the next run can be uploaded meanwhile.
  int64_t run = shared_bytes + bytes <= room
                    ? count
                    : std::max<int64_t>(1, static_cast<int64_t>((room - shared_bytes) / 2 / each));
  for (; run > 0; run /= 2) {
    if (detail::finds_room([&] {
          for (int64_t first = 0; first < count; first += run)
            work({first, std::min(first + run, count)});
        }))
      return true;
  }
  return false;
}

void by_images(
    const char* operation, const Stream& stream, const Inputs& inputs, const AnyView& out,
    const std::function<void(const Stream&, Order, const Inputs&, const AnyView&)>& work) {
  if (out.size() == 0) return;
  const bool has_two = detail::is_given(inputs[1]);
  const AnyView &first = inputs[0], &second = inputs[1];
  const Device device = stream.device();
  const AnyView written = stand_in(device, out, {&first, &second});
  const DType dtype = common_type({&first, has_two ? &second : &first, &out});
  const Order order = order_of(first.size() >= out.size() ? first : out);
  const auto run_on = [&](const Stream& on, Interval run) {
    const auto input = [&](const AnyView& x) {
      return packed(operation, on, some_of(x, run), dtype, order);
    };
    const AnyView part = some_of(written, run), result = packed_like(part, dtype, order);
    work(on, order, {input(first), has_two ? input(second) : second}, result);
    deliver(operation, on, result, part);
  };
  const int64_t count = out.shape()[0];
  const std::size_t elements = first.size() + 2 * second.size() + out.size();
  if (!in_runs(device, count, elements * dtype.size, 0,
               [&](Interval run) { run_on(stream, run); })) {
    run_on(host(), {0, count});
    detail::note_fallback(operation, device);
  }
  deliver(operation, stream, written, out);
}

}  // namespace ferry::ops::images
