// Recurrent layers, stacked and in both directions, with PyTorch's formulas and order of weights.
//
// Every function here that takes a `stream` is an operation: ops.h says when it blocks, what it
// throws and which types it takes.
#pragma once

#include <memory>
#include <vector>

#include "ferry/ops/nn.h"

namespace ferry::ops {

namespace detail {
struct Tape;
}  // namespace detail

/// The kind of a recurrent layer. Weights and biases hold the gates in the order given here.
enum class Cell {
  kRelu,  ///< A plain RNN with ReLU. It has one gate.
  kTanh,  ///< A plain RNN with tanh. It has one gate.
  kLstm,  ///< Four gates: input, forget, cell and output.
  kGru,   ///< Three gates: reset, update and new.
};

/// Options for `recurrent`.
struct RecurrentOptions {
  Cell cell = Cell::kLstm;     ///< The kind of every layer.
  bool bidirectional = false;  ///< Each layer also runs from the last step to the first.
  bool allow_tf32 = false;     ///< As in `GemmOptions`.
};

/// The weights of one layer in one direction. `width` is the size of the hidden state. Give both
/// biases for every layer, or none at all.
struct RecurrentWeights {
  AnyView input;             ///< `weight_ih` in PyTorch: [gates * width, the layer's inputs].
  AnyView hidden;            ///< `weight_hh`: [gates * width, width].
  AnyView input_bias = {};   ///< `bias_ih`: [gates * width].
  AnyView hidden_bias = {};  ///< `bias_hh`: [gates * width].
};

/// The state of all layers at one step. Each member is [layers * directions, batch, width] or `{}`.
/// In an input, `{}` stands for zeros; in an output, it means that the member is not wanted.
struct RecurrentState {
  AnyView hidden = {};  ///< The hidden state.
  AnyView cell = {};    ///< The cell state, which only an LSTM has.
};

/// What a call to `recurrent` records for `recurrent_gradient`. The tape has its own copy of the
/// inputs and weights, so the originals may change between the two calls. One thread at a time may
/// use a tape.
class FERRY_API RecurrentTape {
 public:
  /// An empty tape, for `recurrent` to fill.
  RecurrentTape() noexcept;
  ///@{
  /// Takes the record of `other`, and leaves `other` empty.
  RecurrentTape(RecurrentTape&& other) noexcept;
  RecurrentTape& operator=(RecurrentTape&& other) noexcept;
  ///@}
  /// Releases the tape's tensors, as destroying their last handles does.
  ~RecurrentTape();

 private:
  friend struct detail::Tape;
  std::unique_ptr<detail::Tape> state_;
};

/// Runs a stack of recurrent layers over a batch of sequences. `x` is [steps, batch, inputs], and
/// `y` is [steps, batch, directions * width]; if your batch axis comes first, pass permuted views.
/// `weights` has an entry for each layer's forward direction, followed by its reverse direction if
/// `bidirectional` is set. `first` is the state before the first step, and `last` receives the
/// state after the last. For training, give a `tape`, whose contents are replaced.
///
/// Throws `kInvalidShape` if `weights` lacks an entry or only some biases are given. Throws
/// `kInvalidArgument` if two outputs overlap, or a state has a `cell` and the layers are not LSTMs.
FERRY_API void recurrent(const StreamAt& stream, const AnyView& x,
                         const std::vector<RecurrentWeights>& weights, const RecurrentState& first,
                         const AnyView& y, const RecurrentState& last,
                         const RecurrentOptions& options = {}, RecurrentTape* tape = nullptr);

/// Computes the gradients of `x`, the weights and the first state for the call that filled `tape`,
/// from the gradients of `y` and of the last state. Any of them may be `{}`: zeros as an input, and
/// not wanted as an output. The tape may be used again, and on any device, though that may repeat
/// the forward work.
///
/// Throws `kInvalidArgument` if the tape is empty, and otherwise as `recurrent` does.
FERRY_API void recurrent_gradient(const StreamAt& stream, RecurrentTape& tape, const AnyView& dy,
                                  const RecurrentState& dlast, const AnyView& dx,
                                  const std::vector<RecurrentWeights>& dweights,
                                  const RecurrentState& dfirst);

}  // namespace ferry::ops
