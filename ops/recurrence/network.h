// A checked recurrent network, and the two ways to run one.
#pragma once

#include <optional>

#include "ferry/ferry.h"
#include "ferry/ops/recurrent.h"

namespace ferry::ops::recurrence {

inline constexpr char kForward[] = "recurrent", kGradient[] = "recurrent_gradient";

/// No output overlaps these inputs.
struct Network {
  std::int64_t steps() const { return x.shape()[0]; }
  std::int64_t batch() const { return x.shape()[1]; }
  std::int64_t width() const { return weights[0].hidden.shape()[1]; }
  std::int64_t directions() const { return options.bidirectional ? 2 : 1; }
  std::int64_t layers() const { return std::ssize(weights) / directions(); }
  std::int64_t gates() const {
    return options.cell == Cell::kLstm ? 4 : options.cell == Cell::kGru ? 3 : 1;
  }
  /// Whether one block of a GPU can hold a layer's hidden weights.
  bool is_narrow() const { return width() <= (gates() == 1 ? 2 : 1) * (trains ? 128 : 192); }
  Shape shape_of_y() const { return {steps(), batch(), directions() * width()}; }
  Shape shape_of_state() const { return {weights.size(), batch(), width()}; }

  /// Gives it a `flat` copy of its weights, which are then views of that.
  void flatten(const Stream& stream);

  RecurrentOptions options;
  AnyView x;
  std::vector<RecurrentWeights> weights;
  RecurrentState first;
  bool trains;
  DType dtype;  // That of all the operands, or else float32.
  std::optional<AnyTensor> flat = {};
};

/// All the matrices and then all the biases, which is how cuDNN keeps them.
template <class Weights, class Action>
void in_flat_order(Weights& weights, Action action) {
  for (auto& each : weights) action(each.input), action(each.hidden);
  for (auto& each : weights) action(each.input_bias), action(each.hidden_bias);
}

/// Views of `flat`, with the shapes of `like`.
std::vector<RecurrentWeights> unflattened(const AnyTensor& flat,
                                          std::vector<RecurrentWeights> like);

/// The arguments of `recurrent_gradient`. `dweights` may be empty.
struct Gradients {
  AnyView dy;
  RecurrentState dlast;
  AnyView dx;
  const std::vector<RecurrentWeights>& dweights;
  RecurrentState dfirst;
};

/// What one layer computed in one direction. Each has `batch` rows for each step.
struct Sweep {
  AnyView input;
  /// The gates before their activation. A GRU keeps the part from the hidden state by itself.
  AnyView sums, hidden_sums;
  /// With the first state too, which in reverse is at the end.
  AnyView hidden, cells;
};

/// What cuDNN's gradient needs. It uses `reserve` up.
struct CudnnRecord {
  Device device;
  int algorithm;
  AnyTensor y, reserve;
};

// A step at a time, with `gemm` and formulas, on any device. `y` may be `{}`. `kept` may be null.
void run_by_steps(const Stream& stream, const Network& network, const AnyView& y,
                  const RecurrentState& last, std::vector<Sweep>* kept);
void gradient_by_steps(const Stream& stream, const Network& network, const std::vector<Sweep>& kept,
                       const Gradients& gradients);

// These throw `kUnsupported` or `kOutOfMemory` to leave the work to the others. The network is
// flat.
void run_with_cudnn(const Stream& stream, const Network& network, const AnyView& y,
                    const RecurrentState& last, std::optional<CudnnRecord>* record);
void gradient_with_cudnn(const Stream& stream, const Network& network, const CudnnRecord& record,
                         const Gradients& gradients);

}  // namespace ferry::ops::recurrence

/// What a `RecurrentTape` holds.
struct ferry::ops::detail::Tape {
  static std::unique_ptr<Tape>& of(RecurrentTape& tape) { return tape.state_; }

  recurrence::Network network;
  std::vector<recurrence::Sweep> sweeps = {};
  std::optional<recurrence::CudnnRecord> record = {};
};
