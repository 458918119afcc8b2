// Softmax and cross entropy, with their gradients.
#include <cmath>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/outside.h"
#include "ferry/ops/detail/reduce.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/rows.h"
#include "ferry/ops/host/rows.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

using detail::Apart;
using detail::Checks;
using detail::evaluate_rows;
using detail::Graph;
using detail::Op;
using detail::row_sum;

/// The largest of a row is taken off first, so that no exponential overflows.
struct Exponentials {
  explicit Exponentials(const AnyView& x)
      : largest(Graph::fold(Op::kMax, x)),
        shifted(x - largest),
        each(exp(shifted)),
        total(row_sum(each)) {}

  Expr largest, shifted, each, total;
};

void compute_softmax(const char* name, const Stream& stream, const AnyView& x, const AnyView& y,
                     bool logarithm) {
  if (!logarithm && cpu::try_rows(stream, cpu::RowOperation::kSoftmax, {&x}, y)) return;
  evaluate_rows(name, stream, {&x, &y}, logarithm, [&] {
    const Exponentials e(x);
    return logarithm ? e.shifted - log(e.total) : e.each * (1.0 / e.total);
  });
}

void normalise(const char* name, const Stream& stream, const AnyView& x, const AnyView& y,
               bool logarithm) {
  Checks(name, {&x, &y}).same_shapes();
  if (y.size() != 0 && detail::is_for_outside<Softmax>({&x, &y})) {
    const AnyTensor in = AnyTensor::from_dense(x), out = AnyTensor::from_dense(y);
    if (detail::offer_outside(
            stream, Softmax{Apart(in, out, true), out, detail::last_extent(x.shape()), logarithm}))
      return;
  }
  compute_softmax(name, stream, x, y, logarithm);
}

Expr if_in_range(const AnyView& label, std::int64_t classes, const Expr& value) {
  return select(less(-1, label) * less(label, classes), value, NAN);
}

void compute_loss(const Stream& stream, const AnyView& logits, const AnyView& labels,
                  const AnyView& loss) {
  static constexpr char kName[] = "cross_entropy";
  gpu::repeat_or_run(kName, stream, {&logits, &labels, &loss}, 1, {}, [&] {
    const AnyView label = detail::with_last_axis(labels);
    const Exponentials e(logits);
    // A backend that has only `Map` and `Reduce` cannot gather, and a gather needs room for a whole
    // row.
    const Device device = stream.device();
    const Expr chosen = detail::runs_tasks(device) && logits.shape()[1] * logits.dtype().size <=
                                                          detail::room_on(device) / 4
                            ? Graph::gather(logits, 0, label)
                            : if_in_range(label, logits.shape()[1],
                                          row_sum(select(equal(column(), label), logits, 0.0)));
    const Expr each = log(e.total) - (chosen - e.largest);
    const AnyView losses = detail::row_values(logits);
    detail::evaluate(stream, {kName, logits.shape(), std::array{detail::Result{losses, each, true}},
                              &losses.shape()});
    const auto rows = static_cast<double>(labels.size());
    detail::reduce(kName, stream, Op::kSum, losses / rows, losses.shape(), loss);
  });
}

void compute_gradient(const Stream& stream, const AnyView& logits, const AnyView& labels,
                      const AnyView& dlogits) {
  evaluate_rows("cross_entropy_gradient", stream, {&logits, &labels, &dlogits}, 0, [&] {
    const AnyView label = detail::with_last_axis(labels);
    const Exponentials e(logits);
    const Expr share =
        if_in_range(label, logits.shape()[1], 1 / static_cast<double>(labels.size()));
    return (e.each * (1.0 / e.total) - equal(column(), label)) * share;
  });
}

bool offer_cross_entropy(const Stream& stream, const AnyView& logits, const AnyView& labels,
                         const AnyView& out, bool gradient) {
  if (logits.size() == 0 || !detail::is_for_outside<CrossEntropy>({&logits, &out}) ||
      !labels.is_dense() || labels.dtype() != DType::kInt32)
    return false;
  const AnyTensor in = AnyTensor::from_dense(logits), result = AnyTensor::from_dense(out);
  return detail::offer_outside(
      stream,
      CrossEntropy{Apart(in, result, gradient), AnyTensor::from_dense(labels), result, gradient});
}

void check_labels(const Checks& checks, const AnyView& logits, const AnyView& labels) {
  checks.indices(labels);
  checks.shapes(logits.shape().rank() == 2 && logits.shape()[1] > 0 &&
                    labels.shape() == Shape{logits.shape()[0]},
                "logits of [rows, classes] and an output, with labels of [rows]", &labels);
}

[[gnu::constructor(102)]] void implement_softmax() {
  detail::implement_with_jobs<Softmax>([](const Stream& stream, const Softmax& op) {
    const Shape rows{op.x.size() / op.columns, op.columns};
    compute_softmax(Softmax::kName, stream, op.x.reshaped(rows), op.out.reshaped(rows),
                    op.logarithm);
  });
  detail::implement_with_jobs<CrossEntropy>([](const Stream& stream, const CrossEntropy& op) {
    (op.gradient ? compute_gradient : compute_loss)(stream, op.logits, op.labels, op.out);
  });
}

}  // namespace

void softmax(const StreamAt& stream, const AnyView& x, const AnyView& y) {
  normalise("softmax", stream, x, y, false);
}

void log_softmax(const StreamAt& stream, const AnyView& x, const AnyView& y) {
  normalise("log_softmax", stream, x, y, true);
}

void softmax_gradient(const StreamAt& stream, const AnyView& y, const AnyView& dy,
                      const AnyView& dx) {
  Checks("softmax_gradient", {&y, &dy, &dx}).same_shapes();
  if (cpu::try_rows(stream, cpu::RowOperation::kSoftmaxGradient, {&y, &dy}, dx)) return;
  evaluate_rows("softmax_gradient", stream, {&y, &dy, &dx}, 0,
                [&] { return (dy - row_sum(dy * y)) * y; });
}

void log_softmax_gradient(const StreamAt& stream, const AnyView& y, const AnyView& dy,
                          const AnyView& dx) {
  Checks("log_softmax_gradient", {&y, &dy, &dx}).same_shapes();
  evaluate_rows("log_softmax_gradient", stream, {&y, &dy, &dx}, 0,
                [&] { return dy - exp(y) * row_sum(dy); });
}

void cross_entropy(const StreamAt& stream, const AnyView& logits, const AnyView& labels,
                   const AnyView& loss) {
  const Checks checks("cross_entropy", {&logits, &loss});
  check_labels(checks, logits, labels);
  checks.shapes(loss.shape().rank() == 0, "a scalar for the loss");
  if (!offer_cross_entropy(stream, logits, labels, loss, false))
    compute_loss(stream, logits, labels, loss);
}

void cross_entropy_gradient(const StreamAt& stream, const AnyView& logits, const AnyView& labels,
                            const AnyView& dlogits) {
  const Checks checks("cross_entropy_gradient", {&logits, &dlogits});
  check_labels(checks, logits, labels);
  checks.same_shapes();
  if (!offer_cross_entropy(stream, logits, labels, dlogits, true))
    compute_gradient(stream, logits, labels, dlogits);
}

}  // namespace ferry::ops
