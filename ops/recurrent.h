// Recurrent layers, stacked and in both directions, with PyTorch's formulas and order of weights.
// Types are as in nn.h.
#pragma once

#include <memory>
#include <vector>

#include "ferry/ops/nn.h"

namespace ferry::ops {

namespace detail {
struct Tape;
}  // namespace detail

/// An LSTM has the gates input, forget, cell and output, and a GRU reset, update and new, in those
/// orders. The other two have one.
enum class Cell { kRelu, kTanh, kLstm, kGru };

struct RecurrentOptions {
  Cell cell = Cell::kLstm;
  bool bidirectional = false;
  bool allow_tf32 = false;  // As for `gemm`.
};

/// Of one layer in one direction: PyTorch's `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`.
struct RecurrentWeights {
  AnyView input;   // [gates * width, the layer's inputs]
  AnyView hidden;  // [gates * width, width]
  /// [gates * width]. Give both for every layer, or none.
  AnyView input_bias = {}, hidden_bias = {};
};

/// Each is [layers * directions, batch, width], or `{}`: zeros as an input, and not wanted as an
/// output. Only an LSTM has a `cell`.
struct RecurrentState {
  AnyView hidden = {}, cell = {};
};

/// What a call to `recurrent` leaves for its gradient. It has its own copy of the inputs, so they
/// may change meanwhile. One thread at a time may use it.
class FERRY_API RecurrentTape {
 public:
  RecurrentTape() noexcept;
  RecurrentTape(RecurrentTape&& other) noexcept;
  RecurrentTape& operator=(RecurrentTape&& other) noexcept;
  ~RecurrentTape();

 private:
  friend struct detail::Tape;
  std::unique_ptr<detail::Tape> state_;
};

/// x is [steps, batch, inputs], and y is [steps, batch, directions * width]; for the batch first,
/// pass permuted views. `weights` has each layer's forward direction, and then its reverse if there
/// is one. `first` and `last` are the states before and after. For training, give a `tape`.
FERRY_API void recurrent(const StreamAt& stream, const AnyView& x,
                         const std::vector<RecurrentWeights>& weights, const RecurrentState& first,
                         const AnyView& y, const RecurrentState& last,
                         const RecurrentOptions& options = {}, RecurrentTape* tape = nullptr);

/// From the gradients of y and of the last state, those of the three inputs. Any may be `{}`. The
/// tape may be used again, and on any device, which may repeat the forward work.
FERRY_API void recurrent_gradient(const StreamAt& stream, RecurrentTape& tape, const AnyView& dy,
                                  const RecurrentState& dlast, const AnyView& dx,
                                  const std::vector<RecurrentWeights>& dweights,
                                  const RecurrentState& dfirst);

}  // namespace ferry::ops
