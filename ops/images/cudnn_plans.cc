#include "ferry/ops/images/cudnn_plans.h"

#include <algorithm>
#include <deque>
#include <set>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/types.h"

namespace ferry::ops::images {
namespace {

using namespace gpu::cudnn;
using std::int64_t;

/// cuDNN's heuristics list the most promising plan first, but that is often not the fastest. After
/// `kUsualPlans` plans, another is made only for an engine that has none yet.
constexpr std::size_t kUsualPlans = 12, kMostPlans = 18, kMostAdvice = 256;

/// Describes a convolution to cuDNN, and keeps the parts alive.
class CudnnGraph {
 public:
  CudnnGraph(const Session& session, const Convolution& op, Order order, bool is_fused)
      : op_(op), order_(order) {
    const bool has_bias = is_fused && detail::is_given(op.bias),
               has_residual = is_fused && detail::is_given(op.residual),
               has_relu = is_fused && op.activation == Activation::kRelu;
    steps_left_ = 1 + has_bias + has_residual + has_relu;
    const Description* sums = &add_convolution();
    // cuDNN's ready-made kernels have this order.
    if (has_residual) sums = &add_pointwise(kAdd, *sums, &tensor(kIdOfResidual, op.y.shape()));
    if (has_bias) sums = &add_pointwise(kAdd, *sums, &tensor(kIdOfBias, {1, op.bias.size(), 1, 1}));
    if (has_relu) add_pointwise(kRelu, *sums, nullptr);
    keep(Description(kGraph)
             .set(kGraphHandle, kOfHandle, session.handle())
             .set_all<void*>(kGraphSteps, kOfDescription, steps_));
  }

  const Description& whole() const { return parts_.back(); }

 private:
  const Description& keep(Description&& part) {
    return parts_.emplace_back(std::move(part).finish());
  }

  /// One that is virtual is never stored.
  const Description& tensor(int64_t id, const Shape& shape, bool is_virtual = false) {
    const int64_t c = shape[1], h = shape[2], w = shape[3];
    const bool by_pixels = order_ == Order::kPixels;
    return keep(Description(kTensor)
                    .set(kTensorId, {id})
                    .set(kTensorType, kOfType, is_virtual ? computed_ : type_of(op_.x.dtype()))
                    .set(kTensorAlignment, {kCudnnAlignment})
                    .set(kTensorExtents, {shape[0], c, h, w})
                    .set(kTensorStrides, {c * h * w, by_pixels ? 1 : h * w, by_pixels ? w * c : w,
                                          by_pixels ? c : 1})
                    .set(kTensorIsVirtual, kOfBool, is_virtual));
  }

  /// y for the last step, and otherwise what the next one takes.
  const Description& next_result() {
    --steps_left_;
    return steps_left_ == 0 ? tensor(kIdOfY, op_.y.shape())
                            : tensor(kIdOfResidual + steps_left_, op_.y.shape(), true);
  }

  const Description& add_convolution() {
    struct Names {
      int step, alpha, beta, convolution, weights, x, y;
    };
    const Names names =
        op_.pass == Pass::kForward
            ? Names{kForwardStep,    kForwardAlpha, kForwardBeta, kForwardConvolution,
                    kForwardWeights, kForwardX,     kForwardY}
        : op_.pass == Pass::kDataGradient
            ? Names{kDataStep,    kDataAlpha, kDataBeta, kDataConvolution,
                    kDataWeights, kDataX,     kDataY}
            : Names{kWeightStep,    kWeightAlpha, kWeightBeta, kWeightConvolution,
                    kWeightWeights, kWeightX,     kWeightY};
    const auto& [down, across] = op_.windows;
    const Description& windows = keep(Description(kConvolution)
                                          .set(kConvolutionType, kOfType, computed_)
                                          .set(kConvolutionMode, kOfConvolutionMode, kCorrelation)
                                          .set(kImageAxes, {2})
                                          .set(kPaddingBefore, {down.padding, across.padding})
                                          .set(kPaddingAfter, {down.padding, across.padding})
                                          .set(kDilations, {down.dilation, across.dilation})
                                          .set(kStrides, {down.stride, across.stride}));
    const Description& result = next_result();
    Description step = Description(names.step)
                           .set(names.convolution, windows)
                           .set(names.x, tensor(kIdOfX, op_.x.shape()))
                           .set(names.weights, tensor(kIdOfWeights, op_.weights.shape()))
                           .set(names.y, result);
    steps_.push_back(
        keep(computed_ == kDouble
                 ? std::move(step).set(names.alpha, kOfDouble, 1.0).set(names.beta, kOfDouble, 0.0)
                 : std::move(step).set(names.alpha, kOfFloat, 1.0F).set(names.beta, kOfFloat, 0.0F))
            .native());
    return result;
  }

  const Description& add_pointwise(int mode, const Description& first, const Description* second) {
    const Description& function = keep(Description(kPointwise)
                                           .set(kPointwiseMode, kOfPointwiseMode, mode)
                                           .set(kPointwiseType, kOfType, computed_));
    const Description& result = next_result();
    Description step = Description(kPointwiseStep)
                           .set(kStepPointwise, function)
                           .set(kStepFirst, first)
                           .set(kStepResult, result);
    steps_.push_back(
        keep(second ? std::move(step).set(kStepSecond, *second) : std::move(step)).native());
    return result;
  }

  const Convolution& op_;
  Order order_;
  int computed_ = type_of(detail::computed_for(op_.x.dtype()));
  int steps_left_ = 0;
  std::deque<Description> parts_;
  std::vector<void*> steps_;
};

std::vector<Description> advice_for(const CudnnGraph& graph, int mode) {
  const Description advice = Description(kAdvice)
                                 .set(kAdviceGraph, graph.whole())
                                 .set(kAdviceMode, kOfAdviceMode, mode)
                                 .finish();
  std::vector<Description> configurations;
  std::array<void*, kMostAdvice> natives{};
  for (void*& native : natives) native = configurations.emplace_back(kConfiguration).native();
  const std::size_t count = advice.get<void*>(kAdviceResults, kOfDescription, natives).size();
  while (configurations.size() > count) configurations.pop_back();
  return configurations;
}

/// Some engines' ReLU turns NaN into 0. One that compiles a kernel is slow to try, which only thin
/// groups repay.
bool suits(const Description& engine, const Convolution& op, bool is_fused) {
  const auto has = [&](int attribute, int type, int note) {
    std::array<int, 32> notes{};
    return std::ranges::count(engine.get<int>(attribute, type, notes), note) != 0;
  };
  const auto is_noted = [&](int note) { return has(kNumericalNotes, kOfNumericalNote, note); };
  const bool needs_all_digits = op.x.dtype() == DType::kFloat32 && !op.allow_tf32;
  const bool has_relu = is_fused && op.activation == Activation::kRelu;
  return (!has_relu || is_noted(kKeepsNan)) && !is_noted(kNarrowsInputs) &&
         !is_noted(kNarrowsSums) && !(needs_all_digits && is_noted(kUsesMatrixUnits)) &&
         (op.is_thin() || !has(kBehaviourNotes, kOfBehaviourNote, kCompiles));
}

/// cuDNN has many statuses for an engine that does not suit after all. A fault of the card's shows
/// again when the work is done in some other way.
template <class Attempt>
void if_possible(Attempt attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kOutOfMemory) throw;
  }
}

}  // namespace

std::vector<std::shared_ptr<CudnnPlan>> cudnn_plans(const Stream& stream, const Convolution& op,
                                                    Order order, bool is_fused,
                                                    std::size_t most_workspace) {
  const Session session(stream);
  std::vector<std::shared_ptr<CudnnPlan>> plans;
  std::set<int64_t> engines;
  const auto add = [&](const Description& configuration) {
    const Description engine(kEngine);
    std::array natives{engine.native()};
    configuration.get<void*>(kConfigurationEngine, kOfDescription, natives);
    const int64_t number = engine.number(kEngineNumber);
    if (plans.size() >= (engines.contains(number) ? kUsualPlans : kMostPlans) ||
        !suits(engine, op, is_fused))
      return;
    Description plan = Description(kPlan)
                           .set(kPlanHandle, kOfHandle, session.handle())
                           .set(kPlanConfiguration, configuration)
                           .finish();
    const int64_t bytes = plan.number(kPlanWorkspace);
    if (std::cmp_greater(bytes, most_workspace)) return;
    plans.push_back(std::make_shared<CudnnPlan>(std::move(plan), bytes, is_fused));
    engines.insert(number);
  };
  for (const int mode : {kQuickAdvice, kFallbackAdvice}) {
    if_possible([&] {
      const CudnnGraph graph(session, op, order, is_fused);
      for (const Description& configuration : advice_for(graph, mode))
        if_possible([&] { add(configuration); });
    });
  }
  return plans;
}

}  // namespace ferry::ops::images
