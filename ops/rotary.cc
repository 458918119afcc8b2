#include <cmath>
#include <numbers>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/target.h"
#include "ferry/ops/gpu/tasks.h"
#include "ferry/ops/nn.h"

namespace ferry::ops {
namespace {

using detail::Result;

constexpr char kRotary[] = "rotary";

/// The first or the second of each pair, as [..., pairs].
AnyView half_of(const AnyView& x, int which, bool is_interleaved) {
  std::vector<std::int64_t> extents(x.shape().extents().begin(), x.shape().extents().end());
  extents.back() /= 2;
  const Shape half(extents);
  const std::size_t axis = extents.size() - !is_interleaved;
  extents.insert(extents.begin() + static_cast<std::ptrdiff_t>(axis), 2);
  const Shape pairs(extents);
  std::vector<Interval> box = detail::all_of(pairs);
  box[axis] = {which, which + 1};
  return x.reshaped(pairs).block(box).reshaped(half);
}

/// In float32, an angle at position 100,000 would be wrong in its third digit. So multiples of 2 pi
/// are subtracted in double precision, if the device has that.
Expr angle_of(const Device& device, const AnyView& position, std::int64_t pairs, double base,
              DType dtype) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const DType wide = dtype != DType::kFloat64 && gpu::serves(device) && !gpu::has_doubles(device)
                         ? dtype
                         : DType::kFloat64;
  const Expr turns = exp(cast(column(), wide) * (-std::log(base) / static_cast<double>(pairs))) *
                     (cast(position, wide) * (1 / kTurn));
  return cast((turns - floor(turns + 0.5)) * kTurn, dtype);
}

}  // namespace

void rotary(const StreamAt& at, const AnyView& x, const AnyView& positions, const AnyView& y,
            const RotaryOptions& options) {
  const Stream& stream = at;
  const detail::Checks checks(kRotary, {&x, &y});
  checks.indices(positions);
  const std::size_t rank = x.shape().rank(), own = positions.shape().rank();
  bool fits = x.shape() == y.shape() && own < rank && detail::last_extent(x.shape()) % 2 == 0;
  for (std::size_t axis = 0; fits && axis < own; ++axis)
    fits =
        positions.shape()[axis] == 1 || positions.shape()[axis] == x.shape()[rank - 1 - own + axis];
  checks.shapes(
      fits,
      "equal x and y with rows of even length, and positions that broadcast to one for each row",
      &positions);
  if (!(options.base > 0) || std::isinf(options.base))
    throw Error(ErrorCode::kInvalidArgument, "rotary needs a positive, finite base");
  if (x.size() == 0) return;

  const std::int64_t pairs = detail::last_extent(x.shape()) / 2;
  const DType dtype = detail::computed_for(x.dtype());
  const Device device = stream.device();
  const Expr angle =
      angle_of(device, detail::with_last_axis(positions), pairs, options.base, dtype);
  Expr cosine = cos(angle), sine = sin(angle);
  // Heads share their angles, so a table saves most of the work. On a GPU it costs a second launch.
  const std::size_t least = device.hardware().type == HardwareType::kGpu ? 1 << 19 : 0;
  if (x.size() >= 4 * positions.size() * pairs && x.size() > least) {
    std::vector<std::int64_t> extents(positions.shape().extents().begin(),
                                      positions.shape().extents().end());
    extents.push_back(pairs);
    const AnyView cosines = AnyTensor(dtype, Shape(extents), "cosines"),
                  sines = AnyTensor(dtype, Shape(extents), "sines");
    detail::evaluate(stream, {kRotary, sines.shape(),
                              std::array<Result, 2>{{{cosines, cosine}, {sines, sine}}}});
    cosine = cosines;
    sine = sines;
  }
  const Expr a = half_of(x, 0, options.interleaved), b = half_of(x, 1, options.interleaved);
  const Expr turned_a = a * cosine - b * sine, turned_b = b * cosine + a * sine;
  const AnyView first = half_of(y, 0, options.interleaved),
                second = half_of(y, 1, options.interleaved);
  detail::evaluate(stream, {kRotary, first.shape(),
                            std::array<Result, 2>{{{first, turned_a}, {second, turned_b}}}});
}

}  // namespace ferry::ops
