// Local response normalisation and its gradient.
#include <algorithm>

#include "ferry/kernels/kernels.h"
#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/images.h"
#include "ferry/ops/images/layout.h"

namespace ferry::ops {
namespace images {
namespace {

// In a kernel these must be the built-in functions, which the operations of those names would hide.
using ferry::detail::portable::language::max, ferry::detail::portable::language::min,
    ferry::detail::portable::language::pow;

FERRY_STRUCT(ImagePlace, {
  std::int64_t channel;
  int row, column;
});

/// A kernel's range has its axes in the order of its output's memory. This sorts the last three.
FERRY_FUNCTION(ImagePlace, image_place,
               (bool by_pixels, std::int64_t a, std::int64_t b, std::int64_t c), {
                 ImagePlace place;
                 place.channel = by_pixels ? c : a;
                 place.row = int(by_pixels ? a : b);
                 place.column = int(by_pixels ? b : c);
                 return place;
               });

/// The base of the power that an element is divided by: `k + alpha / size * s`.
FERRY_GENERIC_FUNCTION(T, response_base, (T, View),
                       (View x, std::int64_t n, ImagePlace at, std::int64_t size, T weight, T k), {
                         const std::int64_t end = min(at.channel + (size + 1) / 2, x.extent(1));
                         T sum = 0;
                         for (std::int64_t other = max(at.channel - size / 2, 0); other < end;
                              ++other) {
                           const T value = x(n, other, at.row, at.column);
                           sum += value * value;
                         }
                         return k + weight * sum;
                       });

FERRY_GENERIC_KERNEL(normalise_response, (T),
                     (In(T, 4, x), Out(T, 4, y), Value(std::int64_t, size), Value(T, weight),
                      Value(T, beta), Value(T, k), Value(bool, by_pixels)),
                     (n, a, b, c), {
                       const ImagePlace at = image_place(by_pixels, a, b, c);
                       y(n, at.channel, at.row, at.column) =
                           x(n, at.channel, at.row, at.column) *
                           pow(response_base(x, n, at, size, weight, k), -beta);
                     });

/// What each output passes back to its neighbours, through its base.
FERRY_GENERIC_KERNEL(response_pulls, (T, U),
                     (In(T, 4, x), In(T, 4, dy), Out(U, 4, pulls), Value(std::int64_t, size),
                      Value(T, weight), Value(T, beta), Value(T, k), Value(bool, by_pixels)),
                     (n, a, b, c), {
                       const ImagePlace at = image_place(by_pixels, a, b, c);
                       pulls(n, at.channel, at.row, at.column) =
                           dy(n, at.channel, at.row, at.column) *
                           x(n, at.channel, at.row, at.column) *
                           pow(response_base(x, n, at, size, weight, k), -beta - 1);
                     });

FERRY_GENERIC_KERNEL(response_gradient, (T, U),
                     (In(T, 4, x), In(T, 4, dy), In(U, 4, pulls), Out(T, 4, dx),
                      Value(std::int64_t, size), Value(T, weight), Value(T, beta), Value(T, k),
                      Value(bool, by_pixels)),
                     (n, a, b, c), {
                       const ImagePlace at = image_place(by_pixels, a, b, c);
                       const std::int64_t end = min(at.channel + size / 2 + 1, x.extent(1));
                       T sum = 0;
                       for (std::int64_t other = max(at.channel - (size - 1) / 2, 0); other < end;
                            ++other)
                         sum += pulls(n, other, at.row, at.column);
                       dx(n, at.channel, at.row, at.column) =
                           dy(n, at.channel, at.row, at.column) *
                               pow(response_base(x, n, at, size, weight, k), -beta) -
                           2 * weight * beta * x(n, at.channel, at.row, at.column) * sum;
                     });

void check(const detail::Checks& checks, const AnyView& x, const LocalResponseOptions& options) {
  checks.same_shapes();
  checks.shapes(x.shape().rank() == 4 && std::max(x.shape()[2], x.shape()[3]) < 1 << 30,
                "images of [batch, channels, height, width], with sides of less than 2^30");
  checks.option(options.size >= 1 && options.size <= INT32_MAX, "a size from 1 to 2^31 - 1",
                static_cast<double>(options.size));
}

/// Runs `kernel` for each element of `out`.
template <class Kernel, class... Views>
void run(const Stream& stream, Order order, const AnyView& out, const LocalResponseOptions& options,
         Kernel kernel, const Views&... views) {
  parallel_for(stream, in_order(out, order).shape(), kernel, views..., options.size,
               options.alpha / static_cast<double>(options.size), options.beta, options.k,
               order == Order::kPixels);
}

}  // namespace
}  // namespace images

void local_response_norm(const StreamAt& stream, const AnyView& x, const AnyView& y,
                         const LocalResponseOptions& options) {
  constexpr char kName[] = "local_response_norm";
  images::check(detail::Checks(kName, {&x, &y}), x, options);
  images::by_images(
      kName, stream, {x, {}}, y,
      [&](const Stream& on, images::Order order, const images::Inputs& in, const AnyView& out) {
        detail::Floats::dispatch(out.dtype(), [&]<class T>(T) {
          images::run(on, order, out, options, images::normalise_response, in[0].as<T>(),
                      out.as<T>());
        });
      });
}

void local_response_norm_gradient(const StreamAt& stream, const AnyView& x, const AnyView& dy,
                                  const AnyView& dx, const LocalResponseOptions& options) {
  constexpr char kName[] = "local_response_norm_gradient";
  images::check(detail::Checks(kName, {&x, &dy, &dx}), x, options);
  images::by_images(
      kName, stream, {x, dy}, dx,
      [&](const Stream& on, images::Order order, const images::Inputs& in, const AnyView& out) {
        detail::Floats::dispatch(out.dtype(), [&]<class T>(T) {
          using U = detail::ComputedFor<T>;
          const TensorView<U> pulls =
              images::new_images(dtype_of<U>, out.shape(), order).template as<U>();
          images::run(on, order, out, options, images::response_pulls, in[0].as<T>(), in[1].as<T>(),
                      pulls);
          images::run(on, order, out, options, images::response_gradient, in[0].as<T>(),
                      in[1].as<T>(), pulls, out.as<T>());
        });
      });
}

}  // namespace ferry::ops
