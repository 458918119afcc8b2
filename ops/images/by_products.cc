// Convolution as matrix products, on any device.
#include <algorithm>

#include "ferry/kernels/kernels.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/images/convolution.h"

namespace ferry::ops::images {
namespace {

using std::int64_t;

// `rows` is [images, output rows, output columns, groups, taps down, taps across, channels].

FERRY_GENERIC_KERNEL(unfold_windows, (T, U),
                     (In(T, 4, x), Out(U, 7, rows), Value(WindowSlide, down),
                      Value(WindowSlide, across)),
                     (n, row, column, channel), {
                       const std::int64_t group =
                           rows.extent(3) == 1 ? 0 : channel / rows.extent(6);
                       const std::int64_t own = channel - group * rows.extent(6);
                       for (int p = 0; p < down.taps; ++p) {
                         const int i = int(row) * down.stride - down.padding + p * down.dilation;
                         for (int q = 0; q < across.taps; ++q) {
                           const int j =
                               int(column) * across.stride - across.padding + q * across.dilation;
                           U value = 0;
                           if (unsigned(i) < unsigned(down.in) && unsigned(j) < unsigned(across.in))
                             value = x(n, channel, i, j);
                           rows(n, row, column, group, p, q, own) = value;
                         }
                       }
                     });

/// The output that reads input `at` with this tap, or -1.
FERRY_FUNCTION(int, output_reading, (WindowSlide slide, int at, int tap), {
  const int distance = at + slide.padding - tap * slide.dilation;
  const int out = distance / slide.stride;
  return distance >= 0 && out < slide.out && out * slide.stride == distance ? out : -1;
});

/// The reverse: each element of x gets the sum of its copies.
FERRY_GENERIC_KERNEL(
    fold_windows, (U),
    (In(U, 7, rows), InOut(U, 4, x), Value(WindowSlide, down), Value(WindowSlide, across)),
    (n, row, column, channel), {
      const std::int64_t group = rows.extent(3) == 1 ? 0 : channel / rows.extent(6);
      const std::int64_t own = channel - group * rows.extent(6);
      U sum = x(n, channel, row, column);
      // With no dilation, only every stride-th tap can reach an input.
      const int rise = down.dilation == 1 ? down.stride : 1,
                run = across.dilation == 1 ? across.stride : 1;
      for (int p = (int(row) + down.padding) % rise; p < down.taps; p += rise) {
        const int i = output_reading(down, int(row), p);
        for (int q = (int(column) + across.padding) % run; q < across.taps && i >= 0; q += run) {
          const int j = output_reading(across, int(column), q);
          if (j >= 0) sum += rows(n, i, j, group, p, q, own);
        }
      }
      x(n, channel, row, column) = sum;
    });

/// Some outputs along an axis, with the inputs that they read.
struct Stretch {
  Stretch(const WindowSlide& whole, int64_t first, int64_t count)
      : outputs(first, std::min<int64_t>(first + count, whole.out)), slide(whole) {
    const int64_t start = first * whole.stride - whole.padding;
    const int64_t end = (outputs.end - 1) * whole.stride - whole.padding +
                        int64_t{whole.taps - 1} * whole.dilation + 1;
    inputs = {std::clamp<int64_t>(start, 0, whole.in), std::clamp<int64_t>(end, 0, whole.in)};
    slide.in = static_cast<int>(inputs.end - inputs.begin);
    slide.out = static_cast<int>(outputs.end - first);
    slide.padding = static_cast<int>(inputs.begin - start);
  }

  Interval outputs, inputs{0, 0};
  WindowSlide slide;  // Counted from the first of each.
};

/// One of the products. `wide` is the type that they compute in.
class Piece {
 public:
  Piece(const Convolution& op, DType wide, Interval images, const Stretch& down,
        const Stretch& across)
      : op_(op),
        down_(down.slide),
        across_(across.slide),
        of_x_{images, {0, op.x.shape()[1]}, down.inputs, across.inputs},
        of_y_{images, {0, op.y.shape()[1]}, down.outputs, across.outputs},
        pixels_((images.end - images.begin) * down_.out * across_.out),
        rows_(wide,
              {images.end - images.begin, down_.out, across_.out, op.groups, down_.taps,
               across_.taps, op.inputs()},
              "a convolution's windows") {}

  /// `weights` is [groups, outputs, terms], as `sums` is below.
  void forward(const Stream& stream, const AnyView& weights) const {
    unfold(stream);
    const AnyView y = op_.y.block(of_y_), sums = packed_like(y, rows_.dtype(), Order::kPixels);
    gemm(stream, by_groups(rows_), weights, by_groups(in_order(sums, Order::kPixels)),
         {.transpose_b = true, .allow_tf32 = op_.allow_tf32});
    if (op_.has_epilogue() || !sums.aliases(y))
      detail::evaluate(op_.name(), stream, y, op_.finished(sums, of_y_));
  }

  void add_data_gradient(const Stream& stream, const AnyView& weights, const AnyView& sums) const {
    gemm(stream, dy(stream), weights, by_groups(rows_), {.allow_tf32 = op_.allow_tf32});
    const AnyView dx = sums.block(of_x_);
    detail::Reals::dispatch(rows_.dtype(), [&]<class U>(U) {
      parallel_for(stream, in_order(dx, Order::kPixels).shape(), fold_windows, rows_.as<U>(),
                   dx.as<U>(), down_, across_);
    });
  }

  void add_weight_gradient(const Stream& stream, const AnyView& sums) const {
    unfold(stream);
    gemm(stream, dy(stream), by_groups(rows_), sums,
         {.transpose_a = true, .beta = 1, .allow_tf32 = op_.allow_tf32});
  }

 private:
  void unfold(const Stream& stream) const {
    const AnyView x = op_.x.block(of_x_);
    detail::Floats::dispatch(x.dtype(), [&]<class T>(T) {
      parallel_for(stream, {x.shape()[0], down_.out, across_.out, x.shape()[1]}, unfold_windows,
                   x.as<T>(), rows_.as<detail::ComputedFor<T>>(), down_, across_);
    });
  }

  /// From a row for each pixel to [groups, pixels, the rest].
  AnyView by_groups(const AnyView& rows) const {
    return rows.reshaped({pixels_, op_.groups, rows.size() / pixels_ / op_.groups})
        .permute({1, 0, 2});
  }

  AnyView dy(const Stream& stream) const {
    return by_groups(
        in_order(packed(op_.name(), stream, op_.y.block(of_y_), rows_.dtype(), Order::kPixels),
                 Order::kPixels));
  }

  const Convolution& op_;
  WindowSlide down_, across_;
  std::array<Interval, 4> of_x_, of_y_;
  int64_t pixels_;
  AnyTensor rows_;
};

/// A piece is whole images, whole rows of one, or a part of one row, with at most `most` pixels.
void convolve_in_pieces(const Stream& stream, const Convolution& op, DType wide, int64_t most) {
  const auto& [down, across] = op.windows;
  const bool gives_weights = op.pass == Pass::kWeightGradient;
  const AnyView weights = gives_weights
                              ? packed_like(op.weights, wide, Order::kPixels)
                              : packed(op.name(), stream, op.weights, wide, Order::kPixels);
  const AnyView matrices =
      in_order(weights, Order::kPixels)
          .reshaped({op.groups, op.outputs(), op.inputs() * down.taps * across.taps});
  const AnyView sums = gives_weights ? weights
                       : op.pass == Pass::kForward || op.x.dtype() == wide
                           ? op.output()
                           : new_images(wide, op.x.shape(), Order::kPixels);
  if (op.pass != Pass::kForward) detail::evaluate(op.name(), stream, sums, 0.0);

  const int64_t count = op.x.shape()[0], rows = std::max<int64_t>(1, most / across.out),
                images = std::max<int64_t>(1, rows / down.out);
  for (int64_t n = 0; n < count; n += images) {
    for (int64_t i = 0; i < down.out; i += rows) {
      for (int64_t j = 0; j < across.out; j += most) {
        const Piece piece(op, wide, {n, std::min(n + images, count)}, {down, i, rows},
                          {across, j, most});
        op.pass == Pass::kForward ? piece.forward(stream, matrices)
        : gives_weights           ? piece.add_weight_gradient(stream, matrices)
                                  : piece.add_data_gradient(stream, matrices, sums);
      }
    }
  }
  deliver(op.name(), stream, sums, op.output());
}

}  // namespace

void convolve_by_products(const Stream& stream, const Convolution& op) {
  const Device device = stream.device();
  const DType wide = detail::computed_for(op.x.dtype());
  const auto& [down, across] = op.windows;
  // A CPU should find the windows in its cache again. A GPU needs more to keep it busy.
  const std::uint64_t bytes =
      std::min<std::uint64_t>(detail::room_on(device) / 4,
                              device.hardware().type == HardwareType::kGpu ? 256 << 20 : 16 << 20);
  const std::uint64_t each =
      (op.x.shape()[1] * down.taps * across.taps + op.y.shape()[1]) * wide.size;
  for (auto most = std::max<int64_t>(1, static_cast<int64_t>(bytes / each)); most > 0; most /= 4) {
    if (detail::finds_room([&] { convolve_in_pieces(stream, op, wide, most); })) return;
  }
  detail::refuse_for_room(op.name(), device, "pieces");
}

}  // namespace ferry::ops::images
