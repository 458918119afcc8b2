// Shares a forward convolution among the host's threads.
#include <algorithm>
#include <memory>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/host/cpu.h"
#include "ferry/ops/images/convolution.h"

namespace ferry::ops::images {
namespace {

using cpu::kTilePixels;
using detail::is_given;
using std::int64_t;

int64_t terms_of(const cpu::ConvolveWork& work) {
  return work.down.taps * work.across.taps * work.inputs;
}

/// The floats of one thread's `ConvolveRoom`, which end at a multiple of 64 bytes.
int64_t room_for(const cpu::Convolve& loops, const cpu::ConvolveWork& work) {
  return ((loops.width + kTilePixels + 1) * terms_of(work) + 15) / 16 * 16;
}

/// A unit is a tile of pixels for one panel of outputs. Each thread gets a run of units that are
/// panel after panel, so that it packs few.
void convolve(const cpu::Convolve& loops, const cpu::ConvolveWork& work, int64_t threads,
              float* rooms) {
  const int64_t terms = terms_of(work);
  const int64_t panels = (work.outputs - 1) / loops.width + 1,
                tiles = (work.pixels - 1) / kTilePixels + 1;
  cpu::share(work.groups * panels * tiles, threads, [&](int64_t part, int64_t begin, int64_t end) {
    float* const weights = rooms + part * room_for(loops, work);
    float *const edges = weights + loops.width * terms, *const zeros = edges + kTilePixels * terms;
    std::fill_n(zeros, terms, 0.0F);
    std::vector<const float*> starts(kTilePixels * work.down.taps * work.across.taps);
    for (int64_t panel = begin / tiles; panel * tiles < end; ++panel) {
      const int64_t own = panel % panels * loops.width;
      const auto pixel = [&](int64_t unit) {
        return std::clamp<int64_t>((unit - panel * tiles) * kTilePixels, 0, work.pixels);
      };
      loops.run(work, panel / panels * work.outputs + own,
                std::min(loops.width, work.outputs - own), pixel(begin), pixel(end),
                {weights, edges, zeros, starts.data()});
    }
  });
}

}  // namespace

void convolve_on_host(const Stream& stream, const Convolution& op) {
  const cpu::Convolve& loops = cpu::convolve_loops();
  constexpr Order kOrder = Order::kPixels;
  const AnyView x = in_order(op.x, kOrder), weights = in_order(op.weights, kOrder),
                y = in_order(op.y, kOrder);
  AnyView bias, residual;
  if (is_given(op.bias)) bias = detail::dense_as(op.name(), stream, op.bias, DType::kFloat32);
  if (is_given(op.residual))
    residual = in_order(packed(op.name(), stream, op.residual, DType::kFloat32, kOrder), kOrder);
  const bool has_relu = op.activation == Activation::kRelu;
  const auto axis = [](const WindowSlide& s) {
    return cpu::ConvolveWork::Axis{s.in, s.out, s.taps, s.stride, s.padding, s.dilation};
  };
  const cpu::ConvolveWork form{axis(op.windows.down),
                               axis(op.windows.across),
                               static_cast<int64_t>(y.size()) / y.shape()[3],
                               op.groups,
                               op.inputs(),
                               op.outputs(),
                               has_relu};
  const int64_t threads = cpu::threads_for(static_cast<double>(y.size()) * terms_of(form) / 4);
  // From the pool, since the system would clear new pages at every call.
  const SharedTensor<float> rooms({threads, room_for(loops, form)}, "a convolution's panels");
  {
    const std::array uses{gpu::reads(x),        gpu::reads(weights), gpu::reads(bias),
                          gpu::reads(residual), gpu::writes(y),      gpu::writes(rooms)};
    const Where where(stream);
    ferry::detail::OpenOperands open(where, uses);
    open.enqueue([&loops, form, threads](cpu::Data data) {
      const auto at = [&](int k) { return static_cast<float*>(data[k]); };
      cpu::ConvolveWork work = form;
      work.x = at(0), work.weights = at(1), work.bias = at(2), work.residual = at(3),
      work.y = at(4);
      convolve(loops, work, threads, at(5));
    });
    open.finish();
  }
  if (!has_relu && op.activation != Activation::kNone)
    detail::evaluate(op.name(), stream, y, activate(op.activation, y));
}

}  // namespace ferry::ops::images
