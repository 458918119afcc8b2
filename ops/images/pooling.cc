// Maximum and average pooling, and their gradients.
#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/reduce.h"
#include "ferry/ops/images/sliding.h"

namespace ferry::ops {
namespace images {
namespace {

using detail::Checks;

Windows windows_of(const char* operation, const Shape& x, const PoolOptions& options) {
  if (x.rank() != 4 || x[2] == 0 || x[3] == 0) {
    throw Error(ErrorCode::kInvalidShape,
                std::string(operation) +
                    " needs images of [batch, channels, height, width] with pixels, and got " +
                    ferry::to_string(x));
  }
  const auto or_else = [](Size2 given, Size2 usual) {
    return Size2(given.height == 0 ? usual.height : given.height,
                 given.width == 0 ? usual.width : given.width);
  };
  const Size2 taps = or_else(options.window, {x[2], x[3]}), padding = options.padding;
  const Windows windows(operation, x, taps,
                        or_else(options.stride, std::min(taps.height, taps.width) > 0 ? taps : 1),
                        padding, 1, options.round_up);
  if (padding.height >= taps.height || padding.width >= taps.width) {
    throw Error(ErrorCode::kInvalidShape,
                std::string(operation) + " needs a padding that is less than the window, and got " +
                    to_string(padding) + " and " + to_string(taps));
  }
  return windows;
}

/// One call's checked windows.
struct Pool : Windows {
  Pool(const char* operation, const Checks& checks, const AnyView& x, const AnyView& y,
       const PoolOptions& options)
      : Windows(windows_of(operation, x.shape(), options)),
        name(operation),
        count_padding(options.count_padding) {
    checks.result(y.shape(), {x.shape()[0], x.shape()[1], down.out, across.out});
  }

  /// Whether one window covers each whole image. Pooling is then a reduction, which can share that
  /// window among threads.
  bool is_global() const {
    return down.taps == down.in && across.taps == across.in && down.padding + across.padding == 0;
  }

  void slide(const Stream& stream, Sliding::Kind kind, const AnyView& first, const AnyView& second,
             const AnyView& out) const {
    by_images(name, stream, {first, second}, out,
              [&](const Stream& on, Order order, const Inputs& in, const AnyView& part) {
                images::slide(on,
                              {name, kind, *this, order, in[0], in[1], part, 1, 1, count_padding});
              });
  }

  const char* name;
  bool count_padding;
};

}  // namespace
}  // namespace images

using detail::Checks;
using images::Pool;
using Kind = images::Sliding::Kind;

Shape pool_shape(const Shape& x, const PoolOptions& options) {
  const images::Windows windows = images::windows_of("pool_shape", x, options);
  return {x[0], x[1], windows.down.out, windows.across.out};
}

void max_pool(const StreamAt& stream, const AnyView& x, const AnyView& y,
              const PoolOptions& options) {
  constexpr char kName[] = "max_pool";
  const Pool pool(kName, Checks(kName, {&x, &y}), x, y, options);
  if (pool.is_global()) return detail::reduce(kName, stream, detail::Op::kMax, x, x.shape(), y);
  pool.slide(stream, Kind::kMaximum, x, {}, y);
}

void max_pool_gradient(const StreamAt& stream, const AnyView& x, const AnyView& dy,
                       const AnyView& dx, const PoolOptions& options) {
  static constexpr char kName[] = "max_pool_gradient";
  const Checks checks(kName, {&x, &dy, &dx});
  const Pool pool(kName, checks, x, dy, options);
  checks.shapes(dx.shape() == x.shape(), "equal x and dx");
  if (pool.is_global()) {
    using detail::Graph;
    const AnyView places = AnyTensor(DType::kInt64, dy.shape(), "the places of the maxima");
    detail::reduce(kName, stream, detail::Op::kArgmax, x, x.shape(), places);
    const Expr own = Graph::position(1) * pool.across.in + Graph::position(0);
    return detail::evaluate(kName, stream, dx, select(equal(own, places), dy, 0.0));
  }
  pool.slide(stream, Kind::kMaximumGradient, x, dy, dx);
}

void average_pool(const StreamAt& stream, const AnyView& x, const AnyView& y,
                  const PoolOptions& options) {
  constexpr char kName[] = "average_pool";
  const Pool pool(kName, Checks(kName, {&x, &y}), x, y, options);
  if (pool.is_global())
    return detail::reduce(kName, stream, detail::Op::kSum, x, x.shape(), y, true);
  pool.slide(stream, Kind::kAverage, x, {}, y);
}

void average_pool_gradient(const StreamAt& stream, const AnyView& dy, const AnyView& dx,
                           const PoolOptions& options) {
  constexpr char kName[] = "average_pool_gradient";
  const Pool pool(kName, Checks(kName, {&dy, &dx}), dx, dy, options);
  if (pool.is_global())
    return detail::evaluate(kName, stream, dx, dy * (1.0 / pool.down.in / pool.across.in));
  pool.slide(stream, Kind::kAverageGradient, dy, {}, dx);
}

}  // namespace ferry::ops
