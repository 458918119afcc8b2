// Checks a recurrent network, and chooses what runs it.
#include "ferry/ops/recurrence/network.h"

#include <algorithm>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/gpu/cudnn.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/indexing.h"

namespace ferry::ops {
namespace recurrence {

using detail::Checks;
using detail::is_given;
using std::int64_t;

std::vector<RecurrentWeights> unflattened(const AnyTensor& flat,
                                          std::vector<RecurrentWeights> like) {
  int64_t done = 0;
  in_flat_order(like, [&](AnyView& part) {
    if (!is_given(part)) return;
    const int64_t first = std::exchange(done, done + static_cast<int64_t>(part.size()));
    part = flat.slice(first, done).reshaped(part.shape());
  });
  return like;
}

void Network::flatten(const Stream& stream) {
  if (flat) return;
  std::vector<AnyView> parts;
  std::size_t count = 0;
  in_flat_order(weights, [&](const AnyView& part) {
    if (!is_given(part)) return;
    parts.emplace_back(detail::dense_as(kForward, stream, part, dtype).reshaped({part.size()}));
    count += part.size();
  });
  const AnyTensor all(dtype, {count}, "a recurrent network's weights");
  concatenate(stream, parts, 0, all);
  weights = unflattened(all, std::move(weights));
  flat = all;
}

namespace {

/// Checks operands against the shapes that a network needs, and notes whether they have one type.
class Operands {
 public:
  Operands(const char* operation, const Network& network)
      : operation_(operation), network_(network) {}

  void add(const AnyView& x, const char* name, const Shape& shape, std::size_t index = kNone) {
    Checks(operation_, {&network_.x, &x});
    is_mixed_ |= x.dtype() != network_.x.dtype();
    if (x.shape() == shape) return;
    refuse(name + (index == kNone ? "" : " in entry " + std::to_string(index)) + " of " +
           to_string(shape) + ", and got " + to_string(x.shape()));
  }
  void add_optional(const AnyView& x, const char* name, const Shape& shape) {
    if (is_given(x)) add(x, name, shape);
  }
  void add(const RecurrentState& state, const char* name) {
    if (is_given(state.cell) && network_.options.cell != Cell::kLstm)
      throw Error(ErrorCode::kInvalidArgument,
                  std::string(operation_) + ": only an LSTM has a cell state");
    for (const AnyView* part : {&state.hidden, &state.cell})
      add_optional(*part, name, network_.shape_of_state());
  }
  void add(const std::vector<RecurrentWeights>& weights) {
    const Network& n = network_;
    const int64_t rows = n.gates() * n.width();
    const bool has_biases = is_given(n.weights[0].input_bias);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const int64_t inputs =
          std::cmp_less(i, n.directions()) ? n.x.shape()[2] : n.directions() * n.width();
      add(weights[i].input, "input weights", {rows, inputs}, i);
      add(weights[i].hidden, "hidden weights", {rows, n.width()}, i);
      for (const AnyView* bias : {&weights[i].input_bias, &weights[i].hidden_bias}) {
        if (is_given(*bias) != has_biases)
          refuse("both biases in every entry of the weights, or none");
        if (has_biases) add(*bias, "biases", {rows}, i);
      }
    }
  }

  [[noreturn]] void refuse(const std::string& rule) const {
    throw Error(ErrorCode::kInvalidShape, std::string(operation_) + " needs " + rule);
  }
  DType dtype() const { return is_mixed_ ? DType::kFloat32 : network_.x.dtype(); }

 private:
  static constexpr std::size_t kNone = SIZE_MAX;

  const char* operation_;
  const Network& network_;
  bool is_mixed_ = false;
};

/// cuDNN needs the weights copied together. A single step would not repay that, unless they had to
/// be copied or widened anyway.
bool suits_cudnn(const Stream& stream, const Network& network) {
  return (network.steps() > 1 || network.trains || network.x.dtype().size == 2) &&
         network.x.size() != 0 && network.width() != 0 && gpu::has_cudnn(stream);
}

template <class Attempt>
bool try_cudnn(const Stream& stream, const Network& network, Attempt attempt) {
  return suits_cudnn(stream, network) && detail::runs_with_room([&] {
           return gpu::runs_if_supported(stream, [&] { return attempt(), true; });
         });
}

/// Calls `replace(input)` for each that is given.
template <class Replace>
void replace_given(std::initializer_list<AnyView*> inputs, Replace replace) {
  for (AnyView* input : inputs) {
    if (is_given(*input)) *input = replace(*input);
  }
}

}  // namespace
}  // namespace recurrence

using detail::Tape;

RecurrentTape::RecurrentTape() noexcept = default;
RecurrentTape::RecurrentTape(RecurrentTape&&) noexcept = default;
RecurrentTape& RecurrentTape::operator=(RecurrentTape&&) noexcept = default;
RecurrentTape::~RecurrentTape() = default;

void recurrent(const StreamAt& at, const AnyView& x, const std::vector<RecurrentWeights>& weights,
               const RecurrentState& first, const AnyView& y, const RecurrentState& last,
               const RecurrentOptions& options, RecurrentTape* tape) {
  using namespace recurrence;
  const Stream& stream = at;
  auto made =
      std::make_unique<Tape>(Tape{{options, x, weights, first, tape != nullptr, x.dtype()}});
  Network& network = made->network;
  const Checks checks(kForward, {&x, &y});
  checks.shapes(x.shape().rank() == 3, "x of [steps, batch, inputs]");
  Operands operands(kForward, network);
  if (weights.empty() || weights.size() % network.directions() != 0) {
    operands.refuse("an entry of weights for each layer and direction, and got " +
                    std::to_string(weights.size()));
  }
  if (const Shape& shape = weights[0].hidden.shape();
      shape.rank() != 2 || shape[0] / network.gates() != shape[1]) {
    operands.refuse("hidden weights of [" + std::to_string(network.gates()) +
                    " * width, width] for this cell, and got " + to_string(shape));
  }
  operands.add(weights);
  operands.add(first, "a first state");
  operands.add(y, "a y", network.shape_of_y());
  operands.add(last, "a last state");
  checks.outputs({&y, &last.hidden, &last.cell});
  network.dtype = operands.dtype();
  // cuDNN's kernel for narrow layers has no bfloat16.
  if (network.dtype == DType::kBFloat16 && network.is_narrow() && suits_cudnn(stream, network))
    network.dtype = DType::kFloat32;

  const auto apart = [&](const AnyView& input) {
    detail::require_readable(stream.device(), input);
    return detail::apart_from(stream, input, {&y, &last.hidden, &last.cell});
  };
  const auto own_copy = [&](const AnyView& input) -> AnyView {
    const AnyTensor copy(network.dtype, input.shape(), "a recurrent network's tape");
    detail::evaluate(kForward, stream, copy, input);
    return copy;
  };
  if (tape) {
    replace_given({&network.x, &network.first.hidden, &network.first.cell}, own_copy);
    network.flatten(stream);
  } else {
    replace_given({&network.x, &network.first.hidden, &network.first.cell}, apart);
    in_flat_order(network.weights, [&](AnyView& part) { replace_given({&part}, apart); });
  }
  if (!try_cudnn(stream, network, [&] {
        network.flatten(stream);
        run_with_cudnn(stream, network, y, last, tape ? &made->record : nullptr);
      }))
    run_by_steps(stream, network, y, last, tape ? &made->sweeps : nullptr);
  if (tape) Tape::of(*tape) = std::move(made);
}

void recurrent_gradient(const StreamAt& at, RecurrentTape& tape, const AnyView& dy,
                        const RecurrentState& dlast, const AnyView& dx,
                        const std::vector<RecurrentWeights>& dweights,
                        const RecurrentState& dfirst) {
  using namespace recurrence;
  const Stream& stream = at;
  Tape* const kept = Tape::of(tape).get();
  if (!kept) {
    throw Error(ErrorCode::kInvalidArgument,
                "recurrent_gradient: the tape is empty; give it to `recurrent` first");
  }
  const Network& network = kept->network;
  Operands operands(kGradient, network);
  if (!dweights.empty() && dweights.size() != network.weights.size()) {
    operands.refuse("gradients for all " + std::to_string(network.weights.size()) +
                    " entries of the weights or for none, and got " +
                    std::to_string(dweights.size()));
  }
  operands.add_optional(dy, "a dy", network.shape_of_y());
  operands.add(dlast, "a last state's gradient");
  operands.add_optional(dx, "a dx", network.x.shape());
  operands.add(dweights);
  operands.add(dfirst, "a first state's gradient");
  std::vector<const AnyView*> outputs{&dx, &dfirst.hidden, &dfirst.cell};
  in_flat_order(dweights, [&](const AnyView& part) { outputs.push_back(&part); });
  Checks(kGradient, {&network.x}).outputs(outputs);

  Gradients gradients{dy, dlast, dx, dweights, dfirst};
  replace_given(
      {&gradients.dy, &gradients.dlast.hidden, &gradients.dlast.cell}, [&](const AnyView& input) {
        detail::require_readable(stream.device(), input);
        const auto overlaps = [&](const AnyView* out) { return input.overlaps(*out); };
        return std::ranges::any_of(outputs, overlaps) ? detail::copy_of(stream, input) : input;
      });
  std::optional<CudnnRecord> record = std::exchange(kept->record, {});
  if (kept->sweeps.empty() && try_cudnn(stream, network, [&] {
        if (!record || record->device != stream.device())
          run_with_cudnn(stream, network, {}, {}, &record);
        gradient_with_cudnn(stream, network, *record, gradients);
      }))
    return;
  if (kept->sweeps.empty()) run_by_steps(stream, network, {}, {}, &kept->sweeps);
  gradient_by_steps(stream, network, kept->sweeps, gradients);
}

}  // namespace ferry::ops
