// A recurrent network on any device: one product for all of a layer's inputs, and then a product
// and a formula for each step. The 16-bit types compute and keep their states in float32.
#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/reduce.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/recurrence/network.h"

namespace ferry::ops::recurrence {
namespace {

using detail::is_given;
using std::int64_t;

/// One layer in one direction.
class Walk {
 public:
  Walk(const char* name, const Stream& stream, const Network& network, int64_t index)
      : name_(name),
        stream_(stream),
        network_(network),
        index_(index),
        weights_(network.weights[index]),
        is_reverse_(index % network.directions() == 1) {
    // Widening the weights once is faster than products of mixed types, unless they are used only
    // once.
    if (steps_ * batch_ <= 4) return;
    for (AnyView* matrix : {&weights_.input, &weights_.hidden}) {
      if (matrix->dtype() != wide_) *matrix = detail::dense_as(name, stream, *matrix, wide_);
    }
  }

  /// `input` and `output` have a row for each step and member of the batch.
  Sweep forward(const AnyView& input, const AnyView& output, const RecurrentState& last) const {
    Sweep sweep{input, rows(steps_, network_.gates()), {}, rows(steps_ + 1), {}};
    const auto or_zero = [](const AnyView& bias) {
      return is_given(bias) ? Expr(bias) : Expr(0.0);
    };
    if (cell_ == Cell::kGru) {
      sweep.hidden_sums = rows(steps_, 3);
      set(sweep.sums, or_zero(weights_.input_bias));
      set(sweep.hidden_sums, or_zero(weights_.hidden_bias));
    } else {
      set(sweep.sums, or_zero(weights_.input_bias) + or_zero(weights_.hidden_bias));
    }
    multiply(input, weights_.input, sweep.sums, {.transpose_b = true, .beta = 1});

    const int64_t start = is_reverse_ ? steps_ : 0;
    set(at(sweep.hidden, start), own_part(network_.first.hidden));
    if (cell_ == Cell::kLstm) {
      sweep.cells = rows(steps_ + 1);
      set(at(sweep.cells, start), own_part(network_.first.cell));
    }
    for (int64_t k = 0; k < steps_; ++k) step(sweep, is_reverse_ ? steps_ - 1 - k : k);

    set(own_columns(output), sweep.hidden.slice(after(0) * batch_, after(steps_) * batch_));
    if (is_given(last.hidden)) set(own_state(last.hidden), at(sweep.hidden, steps_ - start));
    if (is_given(last.cell)) set(own_state(last.cell), at(sweep.cells, steps_ - start));
    return sweep;
  }

  /// `doutput` may be `{}` for zeros, and `dinput` if it is not wanted. The reverse adds to that.
  void backward(const Sweep& sweep, const AnyView& doutput, const AnyView& dinput,
                const Gradients& gradients) const {
    // The gradients of what the sweep has. The states' are those of one step at a time.
    Sweep d{{}, rows(steps_, network_.gates()), {}, rows(1), {}};
    d.hidden_sums = cell_ == Cell::kGru ? rows(steps_, 3) : d.sums;
    set(d.hidden, own_part(gradients.dlast.hidden));
    if (cell_ == Cell::kLstm) {
      d.cells = rows(1);
      set(d.cells, own_part(gradients.dlast.cell));
    }
    for (int64_t k = 0; k < steps_; ++k) {
      const int64_t t = is_reverse_ ? k : steps_ - 1 - k;
      step_back(sweep, t, is_given(doutput) ? d.hidden + at(own_columns(doutput), t) : d.hidden, d);
      multiply(at(d.hidden_sums, t), weights_.hidden, d.hidden,
               {.beta = cell_ == Cell::kGru ? 1.0 : 0.0});
    }
    if (is_given(gradients.dfirst.hidden)) set(own_state(gradients.dfirst.hidden), d.hidden);
    if (is_given(gradients.dfirst.cell)) set(own_state(gradients.dfirst.cell), d.cells);
    if (is_given(dinput))
      multiply(d.sums, weights_.input, dinput, {.beta = is_reverse_ ? 1.0 : 0.0});
    if (gradients.dweights.empty()) return;
    const RecurrentWeights& out = gradients.dweights[index_];
    give_gradients(d.sums, sweep.input, out.input, out.input_bias);
    give_gradients(d.hidden_sums, sweep.hidden.slice(before(0) * batch_, before(steps_) * batch_),
                   out.hidden, out.hidden_bias);
  }

 private:
  /// A GRU's gates, after their activation.
  struct GruGates {
    Expr reset, update, from_hidden, fresh;
  };
  GruGates gru_gates(const Sweep& sweep, int64_t t) const {
    const auto both = [&](int k) {
      return sigmoid(gate(sweep.sums, t, k) + gate(sweep.hidden_sums, t, k));
    };
    const Expr reset = both(0), from_hidden = gate(sweep.hidden_sums, t, 2);
    return {reset, both(1), from_hidden, tanh(gate(sweep.sums, t, 2) + reset * from_hidden)};
  }
  std::array<Expr, 4> lstm_gates(const Sweep& sweep, int64_t t) const {
    const auto sums = [&](int k) { return gate(sweep.sums, t, k); };
    return {sigmoid(sums(0)), sigmoid(sums(1)), tanh(sums(2)), sigmoid(sums(3))};
  }
  Activation plain_activation() const {
    return cell_ == Cell::kRelu ? Activation::kRelu : Activation::kTanh;
  }

  void step(const Sweep& sweep, int64_t t) const {
    const AnyView old = at(sweep.hidden, before(t)), hidden = at(sweep.hidden, after(t));
    multiply(old, weights_.hidden, at(cell_ == Cell::kGru ? sweep.hidden_sums : sweep.sums, t),
             {.transpose_b = true, .beta = 1});
    if (cell_ == Cell::kLstm) {
      const auto [input, forget, fresh, output] = lstm_gates(sweep, t);
      const Expr cell = forget * at(sweep.cells, before(t)) + input * fresh;
      set_together({{at(sweep.cells, after(t)), cell}, {hidden, output * tanh(cell)}});
    } else if (cell_ == Cell::kGru) {
      const GruGates g = gru_gates(sweep, t);
      set(hidden, g.fresh + g.update * (old - g.fresh));
    } else {
      set(hidden, activate(plain_activation(), at(sweep.sums, t)));
    }
  }

  /// `dh` is the gradient of step t's hidden state. For a GRU, `d.hidden` receives the part of the
  /// previous state's gradient that does not pass through the hidden weights.
  void step_back(const Sweep& sweep, int64_t t, const Expr& dh, const Sweep& d) const {
    const auto slope = [](const Expr& sigmoid) { return sigmoid * (1.0 - sigmoid); };
    if (cell_ == Cell::kLstm) {
      const auto [input, forget, fresh, output] = lstm_gates(sweep, t);
      const Expr squashed = tanh(at(sweep.cells, after(t)));
      const Expr dc = d.cells + dh * output * (1.0 - squashed * squashed);
      set_together({{gate(d.sums, t, 0), dc * fresh * slope(input)},
                    {gate(d.sums, t, 1), dc * at(sweep.cells, before(t)) * slope(forget)},
                    {gate(d.sums, t, 2), dc * input * (1.0 - fresh * fresh)},
                    {gate(d.sums, t, 3), dh * squashed * slope(output)},
                    {d.cells, dc * forget}});
    } else if (cell_ == Cell::kGru) {
      const GruGates g = gru_gates(sweep, t);
      const Expr fresh = dh * (1.0 - g.update) * (1.0 - g.fresh * g.fresh);
      const Expr reset = fresh * g.from_hidden * slope(g.reset);
      const Expr update = dh * (at(sweep.hidden, before(t)) - g.fresh) * slope(g.update);
      set_together({{gate(d.sums, t, 0), reset},
                    {gate(d.sums, t, 1), update},
                    {gate(d.sums, t, 2), fresh},
                    {gate(d.hidden_sums, t, 0), reset},
                    {gate(d.hidden_sums, t, 1), update},
                    {gate(d.hidden_sums, t, 2), fresh * g.reset},
                    {d.hidden, dh * g.update}});
    } else {
      set(at(d.sums, t), activation_gradient(plain_activation(), at(sweep.sums, t), dh));
    }
  }

  /// Of the matrix and the bias that made sums from `input`.
  void give_gradients(const AnyView& dsums, const AnyView& input, const AnyView& dmatrix,
                      const AnyView& dbias) const {
    const AnyView sums =
        dmatrix.dtype() == wide_ ? dmatrix : AnyTensor(wide_, dmatrix.shape(), kTemporary);
    multiply(dsums, input, sums, {.transpose_a = true});
    if (dmatrix.dtype() != wide_) set(dmatrix, sums);
    if (is_given(dbias))
      detail::reduce(name_, stream_, detail::Op::kSum, dsums, dsums.shape(),
                     dbias.reshaped({1, dbias.size()}));
  }

  /// Where a sweep keeps the states on each side of step t.
  int64_t before(int64_t t) const { return is_reverse_ ? t + 1 : t; }
  int64_t after(int64_t t) const { return is_reverse_ ? t : t + 1; }

  AnyView rows(int64_t steps, int64_t gates = 1) const {
    return AnyTensor(wide_, {steps * batch_, gates * width_}, kTemporary);
  }
  AnyView at(const AnyView& all, int64_t t) const {
    return all.slice(t * batch_, (t + 1) * batch_);
  }
  AnyView gate(const AnyView& all, int64_t t, int64_t k) const {
    return all.block({{t * batch_, (t + 1) * batch_}, {k * width_, (k + 1) * width_}});
  }
  AnyView own_columns(const AnyView& both) const {
    return both.block({{0, steps_ * batch_}, {is_reverse_ * width_, (is_reverse_ + 1) * width_}});
  }
  AnyView own_state(const AnyView& state) const {
    return state.slice(index_, index_ + 1).reshaped({batch_, width_});
  }
  Expr own_part(const AnyView& state) const {
    return is_given(state) ? Expr(own_state(state)) : Expr(0.0);
  }

  void set(const AnyView& out, const Expr& formula) const {
    detail::evaluate(name_, stream_, out, formula);
  }
  void set_together(std::initializer_list<detail::Result> results) const {
    detail::evaluate(stream_, {name_, results.begin()->out.shape(), results});
  }
  void multiply(const AnyView& a, const AnyView& b, const AnyView& c, GemmOptions options) const {
    options.allow_tf32 = network_.options.allow_tf32;
    gemm(stream_, a, b, c, options);
  }

  static constexpr char kTemporary[] = "a recurrent layer's steps";

  const char* name_;
  const Stream& stream_;
  const Network& network_;
  int64_t index_;
  RecurrentWeights weights_;
  bool is_reverse_;
  Cell cell_ = network_.options.cell;
  int64_t steps_ = network_.steps(), batch_ = network_.batch(), width_ = network_.width();
  DType wide_ = detail::computed_for(network_.dtype);
};

/// With a row for each step and member of the batch.
Shape as_rows(const Shape& sequence) { return {sequence[0] * sequence[1], sequence[2]}; }

}  // namespace

void run_by_steps(const Stream& stream, const Network& network, const AnyView& y,
                  const RecurrentState& last, std::vector<Sweep>* kept) {
  const DType wide = detail::computed_for(network.dtype);
  AnyView input =
      detail::dense_as(kForward, stream, network.x, wide).reshaped(as_rows(network.x.shape()));
  // The last state often replaces the first, which a failure in a later layer must leave whole.
  const auto like = [&](const AnyView& state) {
    return is_given(state) ? AnyView(AnyTensor(wide, state.shape())) : state;
  };
  const RecurrentState reached{like(last.hidden), like(last.cell)};
  std::vector<Sweep> sweeps;
  for (int64_t layer = 0, index = 0; layer < network.layers(); ++layer) {
    const AnyView output =
        AnyTensor(wide, as_rows(network.shape_of_y()), "a recurrent layer's output");
    for (int64_t direction = 0; direction < network.directions(); ++direction) {
      Sweep sweep = Walk(kForward, stream, network, index++).forward(input, output, reached);
      if (kept) sweeps.push_back(std::move(sweep));
    }
    input = output;
  }
  if (is_given(y)) detail::evaluate(kForward, stream, y, input.reshaped(y.shape()));
  if (is_given(last.hidden)) detail::evaluate(kForward, stream, last.hidden, reached.hidden);
  if (is_given(last.cell)) detail::evaluate(kForward, stream, last.cell, reached.cell);
  if (kept) *kept = std::move(sweeps);
}

void gradient_by_steps(const Stream& stream, const Network& network, const std::vector<Sweep>& kept,
                       const Gradients& gradients) {
  const DType wide = detail::computed_for(network.dtype);
  AnyView doutput = gradients.dy;
  if (is_given(doutput))
    doutput = detail::dense_as(kGradient, stream, doutput, wide).reshaped(as_rows(doutput.shape()));
  for (int64_t layer = network.layers(); layer-- > 0;) {
    const int64_t first = layer * network.directions();
    AnyView dinput;
    if (layer > 0 || is_given(gradients.dx))
      dinput = AnyTensor(wide, kept[first].input.shape(), "a recurrent layer's gradient");
    for (int64_t index = first; index < first + network.directions(); ++index)
      Walk(kGradient, stream, network, index).backward(kept[index], doutput, dinput, gradients);
    doutput = dinput;
  }
  if (is_given(gradients.dx))
    detail::evaluate(kGradient, stream, gradients.dx, doutput.reshaped(gradients.dx.shape()));
}

}  // namespace ferry::ops::recurrence
