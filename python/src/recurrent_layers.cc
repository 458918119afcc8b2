// The operations of recurrent.h.
#include "bindings.h"
#include "ferry/ops/recurrent.h"
#include "layers.h"

namespace ferry::python {
namespace {

using Weights = std::vector<std::vector<Value>>;

struct Tape {
  ops::RecurrentTape tape;
  bool is_in_use = false;
  /// What the gradients must look like: x's, and then those of the weights and the states.
  std::vector<std::pair<DType, Shape>> inputs;
  std::size_t weights_per_layer = 0;
  bool has_cell = false;
};

/// Refuses a second thread, which the GIL cannot keep out.
class UseOfTape {
 public:
  explicit UseOfTape(Tape* tape) : tape_(tape) {
    if (tape_ && std::exchange(tape_->is_in_use, true))
      throw Error(ErrorCode::kAccessConflict, "another thread is using the tape");
  }
  ~UseOfTape() {
    if (tape_) tape_->is_in_use = false;
  }
  UseOfTape(const UseOfTape&) = delete;
  UseOfTape& operator=(const UseOfTape&) = delete;

 private:
  Tape* tape_;
};

ops::Cell cell_of(const std::string& name) {
  if (name == "lstm") return ops::Cell::kLstm;
  if (name == "gru") return ops::Cell::kGru;
  if (name == "tanh") return ops::Cell::kTanh;
  if (name == "relu") return ops::Cell::kRelu;
  throw Error(ErrorCode::kInvalidArgument,
              "'" + name + "' is not a cell: 'lstm', 'gru', 'tanh' or 'relu'");
}

ops::RecurrentWeights layer_of(std::vector<AnyView> views) {
  views.resize(4);
  return {views[0], views[1], views[2], views[3]};
}

Results recurrent(Value input, const Weights& given_weights, Value first_hidden, Value first_cell,
                  const std::string& cell, bool bidirectional, bool allow_tf32, Tape* tape,
                  Outs out, Place stream) {
  const std::size_t per_layer = given_weights.empty() ? 0 : given_weights[0].size();
  if ((per_layer != 2 && per_layer != 4) ||
      std::ranges::any_of(given_weights,
                          [&](const auto& one) { return one.size() != per_layer; })) {
    throw Error(ErrorCode::kInvalidArgument,
                "recurrent needs two matrices for each layer and direction, and two biases for all "
                "or none");
  }
  const ops::RecurrentOptions options{cell_of(cell), bidirectional, allow_tf32};
  const bool has_cell = options.cell == ops::Cell::kLstm;
  const UseOfTape use(tape);
  Call call("recurrent", out, stream, 3);
  const AnyView& x = call.input(input);
  std::vector<std::pair<DType, Shape>> inputs{{x.dtype(), x.shape()}};
  std::vector<ops::RecurrentWeights> weights;
  for (const std::vector<Value>& layer : given_weights) {
    std::vector<AnyView> views;
    for (const Value part : layer) {
      views.push_back(call.input(part));
      inputs.emplace_back(views.back().dtype(), views.back().shape());
    }
    weights.push_back(layer_of(views));
  }
  const ops::RecurrentState first{call.input(first_hidden), call.input(first_cell)};
  const std::int64_t batch = extent_of(call, x, 1), width = extent_of(call, weights[0].hidden, 1);
  const Shape state{weights.size(), batch, width};
  inputs.emplace_back(x.dtype(), state);
  const AnyView& y = call.result(x.dtype(), {x.shape()[0], batch, (bidirectional ? 2 : 1) * width});
  const ops::RecurrentState last{call.result(x.dtype(), state),
                                 call.result_if(has_cell, x.dtype(), state)};
  Results results = several(call.run([&](const Stream& on) {
    ops::recurrent(on, x, weights, first, y, last, options, tape ? &tape->tape : nullptr);
  }));
  if (tape) {
    tape->inputs = std::move(inputs);
    tape->weights_per_layer = per_layer;
    tape->has_cell = has_cell;
  }
  return results;
}

Results recurrent_gradient(Tape& tape, Value gradient, Value last_hidden, Value last_cell, Outs out,
                           Place stream) {
  const UseOfTape use(&tape);
  if (tape.inputs.empty())
    throw Error(ErrorCode::kInvalidArgument,
                "recurrent_gradient: give the tape to recurrent first");
  Call call("recurrent_gradient", out, stream, tape.inputs.size() + 1);
  const AnyView& dy = call.input(gradient);
  const ops::RecurrentState dlast{call.input(last_hidden), call.input(last_cell)};
  const AnyView& dx = call.result(tape.inputs.front().first, tape.inputs.front().second);
  const auto& [type, state] = tape.inputs.back();
  const ops::RecurrentState dfirst{call.result(type, state),
                                   call.result_if(tape.has_cell, type, state)};
  std::vector<ops::RecurrentWeights> dweights;
  for (auto next = tape.inputs.begin() + 1; next + 1 != tape.inputs.end();) {
    std::vector<AnyView> views;
    for (; views.size() < tape.weights_per_layer; ++next)
      views.push_back(call.result(next->first, next->second));
    dweights.push_back(layer_of(views));
  }
  return several(call.run([&](const Stream& on) {
    ops::recurrent_gradient(on, tape.tape, dy, dlast, dx, dweights, dfirst);
  }));
}

}  // namespace

void bind_recurrent_layers(nb::module_& module) {
  nb::class_<Tape>(
      module, "RecurrentTape",
      "What `recurrent` saves for `recurrent_gradient`, including a copy of its inputs. One thread "
      "at a time may use a tape: a second gets `AccessConflictError`.")
      .def(nb::init<>(), "Makes an empty tape. It does not block.");
  define(module, "recurrent",
         "Recurrent layers as PyTorch's `RNN`, `LSTM` or `GRU`, for `x` of `[steps, batch, "
         "inputs]`. `cell` is `'lstm'`, `'gru'`, `'tanh'` or `'relu'`. Returns `(y, hidden, "
         "cell_state)`, of which the last is `None` except for an LSTM.\n\n"
         "`weights` has `(weight_ih, weight_hh, bias_ih, bias_hh)` for each layer and direction. "
         "Give the biases for all or for none. A state that is not given starts as zeros. For "
         "training, pass a `RecurrentTape` as `tape`.",
         recurrent, "x"_a, "weights"_a, "hidden"_a = nb::none(), "cell_state"_a = nb::none(),
         nb::kw_only(), "cell"_a = "lstm", "bidirectional"_a = false, "allow_tf32"_a = false,
         "tape"_a = nb::none());
  define(module, "recurrent_gradient",
         "The gradients `(dx, dhidden, dcell, *dweights)` of the call to `recurrent` that filled "
         "`tape`, from the gradients by its three results. `dweights` is flat, in the order in "
         "which the weights were given. Raises `InvalidArgumentError` if the tape is empty.",
         recurrent_gradient, "tape"_a, "dy"_a = nb::none(), "dhidden"_a = nb::none(),
         "dcell"_a = nb::none(), nb::kw_only());
}

}  // namespace ferry::python
