// Checks a convolution, and chooses what computes it.
#include "ferry/ops/images/convolution.h"

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/reduce.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/cudnn.h"
#include "ferry/ops/images/sliding.h"

namespace ferry::ops {
namespace images {

using detail::evaluate;
using detail::is_given;

bool Convolution::has_epilogue() const {
  return is_given(bias) || is_given(residual) || activation != Activation::kNone;
}

Convolution Convolution::only(Interval images) const {
  Convolution part = *this;
  for (AnyView* batch : {&part.x, &part.y, &part.residual}) *batch = some_of(*batch, images);
  return part;
}

Expr Convolution::finished(Expr sums, std::span<const Interval> box) const {
  if (is_given(bias)) sums = std::move(sums) + bias.reshaped({bias.size(), 1, 1});
  if (is_given(residual)) sums = std::move(sums) + residual.block(box);
  return activate(activation, std::move(sums));
}

void convolve_directly(const Stream& stream, const Convolution& op, Order order) {
  using Kind = Sliding::Kind;
  Sliding loops{op.name(),  Kind::kThin, op.windows,  order,       op.x,
                op.weights, op.output(), op.inputs(), op.outputs()};
  if (op.pass == Pass::kDataGradient) loops.kind = Kind::kDataGradient, loops.first = op.y;
  if (op.pass == Pass::kWeightGradient) loops.kind = Kind::kWeightGradient, loops.second = op.y;
  Convolution rest = op;
  if (op.bias.dtype() == op.y.dtype() && op.bias.is_dense())
    loops.bias = std::exchange(rest.bias, {});
  slide(stream, loops);
  if (rest.has_epilogue()) evaluate(op.name(), stream, op.y, rest.finished(op.y));
}

namespace {

Windows windows_of(const char* operation, const Shape& x, const Shape& weights,
                   const ConvolutionOptions& options) {
  const std::int64_t groups = options.groups;
  const auto refuse = [&](const char* rule) {
    throw Error(ErrorCode::kInvalidShape,
                std::string(operation) + " needs " + rule + ", and got x of " +
                    ferry::to_string(x) + " and weights of " + ferry::to_string(weights) + " in " +
                    std::to_string(groups) + (groups == 1 ? " group" : " groups"));
  };
  if (x.rank() != 4 || weights.rank() != 4)
    refuse("x of [batch, channels, height, width] and weights with four axes");
  if (groups < 1 || x[1] % groups != 0 || weights[0] % groups != 0)
    refuse("groups that divide the channels and the outputs");
  if (weights[1] != x[1] / groups) refuse("weights of [outputs, channels / groups, height, width]");
  return {operation,       x, {weights[2], weights[3]}, options.stride, options.padding,
          options.dilation};
}

Shape shape_of_y(const Shape& x, const Shape& weights, const Windows& windows) {
  return {x[0], weights[0], windows.down.out, windows.across.out};
}

/// Gives `work` runs of images that fit the device, with the three tensors in this type and order.
/// Returns false if none fit, or if `work` does.
template <class Work>
bool run_prepared(const Stream& stream, const Convolution& op, DType dtype, Order order,
                  Work work) {
  const auto input = [&](const AnyView& x) { return packed(op.name(), stream, x, dtype, order); };
  const auto output = [&](const AnyView& out) { return packed_like(out, dtype, order); };
  const std::int64_t count = op.x.shape()[0];
  const bool gives_weights = op.pass == Pass::kWeightGradient;
  AnyView weights, sums;
  bool is_declined = false;
  const auto one_run = [&](Interval images) {
    if (is_declined) return;
    if (images.begin == 0) weights = gives_weights ? output(op.weights) : input(op.weights);
    const Convolution given = op.only(images);
    Convolution part = given;
    part.weights = weights;
    part.x = op.pass == Pass::kDataGradient ? output(given.x) : input(given.x);
    part.y = op.pass == Pass::kForward ? output(given.y) : input(given.y);
    is_declined = !work(part);
    if (is_declined) return;
    Expr result = part.output();
    if (gives_weights && images.end - images.begin < count) {
      if (images.begin == 0) {
        sums = new_images(detail::computed_for(dtype), weights.shape(), order);
      } else {
        result = result + sums;
      }
      evaluate(op.name(), stream, images.end < count ? sums : op.weights, result);
    } else {
      deliver(op.name(), stream, part.output(), given.output());
    }
  };
  const std::size_t elements = op.x.size() + op.y.size() * (is_given(op.residual) ? 2 : 1);
  return in_runs(stream.device(), count, elements * dtype.size, op.weights.size() * dtype.size,
                 one_run) &&
         !is_declined;
}

void convolve(const Stream& stream, const Convolution& op) {
  if (op.output().size() == 0) return;
  if (op.x.size() == 0 || op.weights.size() == 0 || op.y.size() == 0)
    return evaluate(op.name(), stream, op.output(), op.finished(0.0));
  const Device device = stream.device();
  const DType dtype = common_type({&op.x, &op.weights, &op.y});
  // An image of one channel or one pixel lies in both orders.
  const Shape& shape = op.x.shape();
  const Order order = order_of(shape[1] == 1 || shape[2] * shape[3] == 1 ? op.y : op.x);
  if (gpu::has_cudnn(stream) &&
      run_prepared(stream, op, dtype, order, [&](const Convolution& part) {
        return convolve_with_cudnn(stream, part, order);
      }))
    return;
  if (op.is_thin()) {
    if (run_prepared(stream, op, dtype, order, [&](const Convolution& part) {
          return convolve_directly(stream, part, order), true;
        }))
      return;
  } else if (device.is_host() && op.pass == Pass::kForward && dtype != DType::kFloat64) {
    run_prepared(stream, op, DType::kFloat32, Order::kPixels,
                 [&](const Convolution& part) { return convolve_on_host(stream, part), true; });
    return;
  }
  convolve_by_products(stream, op);
}

}  // namespace
}  // namespace images

using detail::is_given;
using detail::optional;
using images::Pass;

Shape convolution_shape(const Shape& x, const Shape& weights, const ConvolutionOptions& options) {
  return images::shape_of_y(x, weights, images::windows_of("convolution", x, weights, options));
}

void convolution(const StreamAt& at, const AnyView& x, const AnyView& weights, const AnyView& bias,
                 const AnyView& y, const ConvolutionOptions& options, const Epilogue& epilogue) {
  static constexpr char kName[] = "convolution";
  const Stream& stream = at;
  const AnyView& residual = epilogue.residual;
  const detail::Checks checks(kName, {&x, &weights, optional(bias), &y, optional(residual)});
  const images::Windows windows = images::windows_of(kName, x.shape(), weights.shape(), options);
  checks.result(y.shape(), images::shape_of_y(x.shape(), weights.shape(), windows));
  checks.shapes(!is_given(bias) || bias.shape() == Shape{y.shape()[1]}, "a bias of [outputs]");
  checks.shapes(!is_given(residual) || residual.shape() == y.shape(), "a residual of y's shape");
  checks.outputs({&y});
  if (y.size() == 0) return;
  const AnyView out = images::stand_in(stream.device(), y, {&x, &weights, &bias, &residual});
  images::convolve(stream, {Pass::kForward, x, weights, out, windows, options.groups,
                            options.allow_tf32, bias, residual, epilogue.activation});
  images::deliver(kName, stream, out, y);
}

void convolution_gradient(const StreamAt& at, const AnyView& x, const AnyView& weights,
                          const AnyView& dy, const AnyView& dx, const AnyView& dweights,
                          const AnyView& dbias, const ConvolutionOptions& options) {
  static constexpr char kName[] = "convolution_gradient";
  const Stream& stream = at;
  const detail::Checks checks(
      kName, {&x, &weights, &dy, optional(dx), optional(dweights), optional(dbias)});
  const images::Windows windows = images::windows_of(kName, x.shape(), weights.shape(), options);
  checks.result(dy.shape(), images::shape_of_y(x.shape(), weights.shape(), windows));
  checks.shapes((!is_given(dx) || dx.shape() == x.shape()) &&
                    (!is_given(dweights) || dweights.shape() == weights.shape()) &&
                    (!is_given(dbias) || dbias.shape() == Shape{dy.shape()[1]}),
                "gradients with the shapes of x, the weights and a bias of [outputs]");
  checks.outputs({&dx, &dweights, &dbias});
  // An input that no wanted gradient reads may be uninitialised, as x is for a transposed
  // convolution.
  const auto stand_in = [&](const AnyView& out) {
    return images::stand_in(stream.device(), out,
                            {&dy, is_given(dweights) ? &x : &dy, is_given(dx) ? &weights : &dy});
  };
  const AnyView for_x = stand_in(dx), for_weights = stand_in(dweights), for_bias = stand_in(dbias);
  if (is_given(dx))
    images::convolve(stream, {Pass::kDataGradient, for_x, weights, dy, windows, options.groups,
                              options.allow_tf32});
  if (is_given(dweights))
    images::convolve(stream, {Pass::kWeightGradient, x, for_weights, dy, windows, options.groups,
                              options.allow_tf32});
  if (is_given(dbias))
    detail::reduce(kName, stream, detail::Op::kSum, dy, dy.shape(),
                   for_bias.reshaped({1, dbias.size(), 1, 1}));
  images::deliver(kName, stream, for_x, dx);
  images::deliver(kName, stream, for_weights, dweights);
  images::deliver(kName, stream, for_bias, dbias);
}

}  // namespace ferry::ops
