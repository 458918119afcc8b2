// A whole recurrent network as one call to cuDNN, and its gradient as two.
#include <deque>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/cudnn.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/recurrence/network.h"

namespace ferry::ops::recurrence {
namespace {

using namespace gpu::cudnn;
using detail::is_given;
using ferry::detail::Locations;
using ferry::detail::StreamWork;
using std::int64_t;

Owned make(Create* create, Destroy* destroy) {
  void* made = nullptr;
  check(create(&made), "making a description for cuDNN");
  return {made, destroy};
}

/// Two algorithms keep the weights in registers and take all the steps in one kernel. That is up to
/// ten times as fast where they suit, and as much slower where they do not.
int algorithm_for(const Network& n) {
  if (n.is_narrow() && n.dtype != DType::kFloat64) return kNarrowLayerAlgorithm;
  const bool is_regular =
      n.width() % 128 == 0 && n.width() <= 1024 && n.batch() % 8 == 0 && n.batch() <= 128;
  return is_regular && n.dtype == DType::kFloat16 && n.directions() == 1 &&
                 n.options.cell != Cell::kGru
             ? kWideLayerAlgorithm
             : kStandardAlgorithm;
}

/// The network as cuDNN sees it.
struct Described {
  Described(const Stream& stream, const Network& n, int algorithm, int mode) {
    const auto sums = static_cast<double>(n.steps() * n.batch()) *
                      static_cast<double>(std::ssize(n.weights) * n.gates() * n.width());
    if (std::max({sums, static_cast<double>(n.x.size()), static_cast<double>(n.flat->size())}) >
        INT32_MAX / 2)
      throw Error(ErrorCode::kUnsupported, "the network is too large for cuDNN's 32-bit sizes");
    Session::prepare(stream);
    const Session session(stream);
    const int type = type_of(n.dtype), batch = static_cast<int>(n.batch()),
              width = static_cast<int>(n.width());
    const Cell cell = n.options.cell;
    FERRY_CUDNN(cudnnSetDropoutDescriptor, dropout.get(), session.handle(), 0, nullptr, 0, 0);
    FERRY_CUDNN(cudnnSetRNNDescriptor_v8, layers.get(), algorithm,
                cell == Cell::kLstm   ? kLstmCell
                : cell == Cell::kGru  ? kGruCell
                : cell == Cell::kTanh ? kTanhCell
                                      : kReluCell,
                is_given(n.weights[0].input_bias) ? kTwoBiases : kNoBias,
                n.options.bidirectional ? kTwoDirections : kOneDirection, kLinearInput, type,
                type_of(detail::computed_for(n.dtype)),
                n.dtype.size == 2                         ? kMatrixUnitMath
                : type == kFloat && !n.options.allow_tf32 ? kExactMath
                                                          : kUsualMath,
                n.x.shape()[2], width, width, n.layers(), dropout.get(), 0);
    const std::vector<int> lengths(batch, static_cast<int>(n.steps()));
    for (const auto& [sequence, each] :
         {std::pair(x.get(), n.x.shape()[2]), std::pair(y.get(), n.shape_of_y()[2])})
      FERRY_CUDNN(cudnnSetRNNDataDescriptor, sequence, type, kPackedSteps, n.steps(), batch, each,
                  lengths.data(), nullptr);
    const std::array extents{static_cast<int>(n.weights.size()), batch, width},
        strides{batch * width, width, 1};
    FERRY_CUDNN(cudnnSetTensorNdDescriptor, state.get(), type, 3, extents.data(), strides.data());

    std::size_t weight_bytes = 0;
    FERRY_CUDNN(cudnnGetRNNWeightSpaceSize, session.handle(), layers.get(), &weight_bytes);
    if (weight_bytes != n.flat->size_bytes())
      throw Error(ErrorCode::kUnsupported, "this cuDNN leaves gaps between a network's weights");
    FERRY_CUDNN(cudnnGetRNNTempSpaceSizes, session.handle(), layers.get(), mode, x.get(),
                &workspace_bytes, &reserve_bytes);
  }

  const Library& library = Library::get();
  Owned dropout = make(library.cudnnCreateDropoutDescriptor, library.cudnnDestroyDropoutDescriptor);
  Owned layers = make(library.cudnnCreateRNNDescriptor, library.cudnnDestroyRNNDescriptor);
  Owned x = make(library.cudnnCreateRNNDataDescriptor, library.cudnnDestroyRNNDataDescriptor);
  Owned y = make(library.cudnnCreateRNNDataDescriptor, library.cudnnDestroyRNNDataDescriptor);
  Owned state = make(library.cudnnCreateTensorDescriptor, library.cudnnDestroyTensorDescriptor);
  std::size_t workspace_bytes = 0, reserve_bytes = 0;
};

/// The operands of one call, made dense and of one type. Each function returns the operand's
/// number. One that is `{}` gets a null address.
class Arguments {
 public:
  Arguments(const char* name, const Stream& stream, DType dtype)
      : name_(name), stream_(stream), dtype_(dtype) {}

  std::size_t input(const AnyView& x) {
    return add(gpu::reads, is_given(x) ? AnyView(detail::dense_as(name_, stream_, x, dtype_)) : x);
  }
  std::size_t output(const AnyView& out) {
    if (!is_given(out) || (out.is_dense() && out.dtype() == dtype_)) return add(gpu::writes, out);
    const AnyTensor copy(dtype_, out.shape(), "a packed operand");
    results_.emplace_back(out, copy);
    return add(gpu::writes, copy);
  }
  std::size_t add(gpu::Use (*use)(const ferry::detail::HandleBase&), const AnyView& x) {
    uses_.push_back(use(views_.emplace_back(x)));
    return uses_.size() - 1;
  }

  /// `call(handle, at)` enqueues the work. A graph keeps it.
  template <class Call>
  void run(const Call& call) {
    const StreamWork work = [call](const Stream& on, const Locations& at) {
      const Session session(on);
      call(session.handle(), at);
    };
    if (detail::is_captured()) rehearse(work);
    enqueue(stream_, uses_, work);
    for (const auto& [out, copy] : results_) detail::evaluate(name_, stream_, out, copy);
  }

 private:
  static void enqueue(const Stream& stream, std::span<const gpu::Use> uses,
                      const StreamWork& work) {
    const Where where(stream);
    ferry::detail::OpenOperands open(where, uses);
    open.expect_work();
    open.call(work);
    open.finish();
  }

  /// cuDNN may refuse a network only when it is run. In a graph that would be at the launch, too
  /// late to fall back to `run_by_steps`. So this runs the work once beforehand, on other memory.
  void rehearse(const StreamWork& work) const {
    const ferry::detail::Uncaptured now;
    std::deque<AnyTensor> tensors;
    std::vector<gpu::Use> uses;
    uses.reserve(views_.size());
    for (const AnyView& x : views_)
      uses.push_back(gpu::writes(tensors.emplace_back(DType::kUInt8, Shape{x.size_bytes()})));
    enqueue(stream_.device().new_stream(), uses, work);
  }

  const char* name_;
  const Stream& stream_;
  DType dtype_;
  std::deque<AnyView> views_;
  std::vector<gpu::Use> uses_;
  std::vector<std::pair<AnyView, AnyView>> results_;
};

AnyTensor bytes(std::size_t count, const char* name) { return {DType::kUInt8, {count}, name}; }

void run_with(int algorithm, const Stream& stream, const Network& network, const AnyView& y,
              const RecurrentState& last, std::optional<CudnnRecord>* record) {
  const int mode = record ? kTraining : kInference;
  const auto d = std::make_shared<const Described>(stream, network, algorithm, mode);
  const CudnnRecord made{stream.device(),
                         algorithm,
                         {network.dtype, network.shape_of_y(), "a recurrent network's tape"},
                         bytes(record ? d->reserve_bytes : 0, "cuDNN's reserve")};
  Arguments all(kForward, stream, network.dtype);
  const std::size_t x = all.input(network.x), h = all.input(network.first.hidden),
                    c = all.input(network.first.cell), weights = all.input(*network.flat),
                    out = all.output(record ? made.y : y), last_h = all.output(last.hidden),
                    last_c = all.output(last.cell),
                    workspace =
                        all.add(gpu::writes, bytes(d->workspace_bytes, "cuDNN's workspace")),
                    reserve = all.add(gpu::writes, made.reserve);
  all.run([=, weight_bytes = network.flat->size_bytes(), reserve_bytes = made.reserve.size()](
              void* handle, const Locations& at) {
    FERRY_CUDNN(cudnnRNNForward, handle, d->layers.get(), mode, nullptr, d->x.get(), at[x].data,
                d->y.get(), at[out].data, d->state.get(), at[h].data, at[last_h].data,
                d->state.get(), at[c].data, at[last_c].data, weight_bytes, at[weights].data,
                d->workspace_bytes, at[workspace].data, reserve_bytes, at[reserve].data);
  });
  if (!record) return;
  if (is_given(y)) detail::evaluate(kForward, stream, y, made.y);
  *record = made;
}

}  // namespace

void run_with_cudnn(const Stream& stream, const Network& network, const AnyView& y,
                    const RecurrentState& last, std::optional<CudnnRecord>* record) {
  const auto attempt = [&](int algorithm) {
    return run_with(algorithm, stream, network, y, last, record), true;
  };
  const int best = algorithm_for(network);
  if (best == kStandardAlgorithm || !gpu::runs_if_supported(stream, [&] { return attempt(best); }))
    attempt(kStandardAlgorithm);
}

void gradient_with_cudnn(const Stream& stream, const Network& network, const CudnnRecord& record,
                         const Gradients& gradients) {
  const auto d = std::make_shared<const Described>(stream, network, record.algorithm, kTraining);
  const auto zeros = [&](const Shape& shape) {
    AnyTensor tensor(network.dtype, shape, "a recurrent network's gradient");
    detail::evaluate(kGradient, stream, tensor, 0.0);
    return tensor;
  };
  const bool wants_weights = !gradients.dweights.empty();
  const AnyTensor flat = wants_weights ? zeros(network.flat->shape()) : AnyTensor();
  Arguments all(kGradient, stream, network.dtype);
  const std::size_t x = all.input(network.x), h = all.input(network.first.hidden),
                    c = all.input(network.first.cell), weights = all.input(*network.flat),
                    y = all.input(record.y),
                    dy = all.input(is_given(gradients.dy) ? gradients.dy : zeros(record.y.shape())),
                    dlast_h = all.input(gradients.dlast.hidden),
                    dlast_c = all.input(gradients.dlast.cell),
                    dx = all.output(is_given(gradients.dx)
                                        ? gradients.dx
                                        : AnyTensor(network.dtype, network.x.shape())),
                    dh = all.output(gradients.dfirst.hidden),
                    dc = all.output(gradients.dfirst.cell), dweights = all.add(gpu::updates, flat),
                    workspace =
                        all.add(gpu::writes, bytes(d->workspace_bytes, "cuDNN's workspace")),
                    reserve = all.add(gpu::updates, record.reserve);
  all.run([=, weight_bytes = network.flat->size_bytes(), reserve_bytes = record.reserve.size()](
              void* handle, const Locations& at) {
    FERRY_CUDNN(cudnnRNNBackwardData_v8, handle, d->layers.get(), nullptr, d->y.get(), at[y].data,
                at[dy].data, d->x.get(), at[dx].data, d->state.get(), at[h].data, at[dlast_h].data,
                at[dh].data, d->state.get(), at[c].data, at[dlast_c].data, at[dc].data,
                weight_bytes, at[weights].data, d->workspace_bytes, at[workspace].data,
                reserve_bytes, at[reserve].data);
    if (!wants_weights) return;
    FERRY_CUDNN(cudnnRNNBackwardWeights_v8, handle, d->layers.get(), kAddGradients, nullptr,
                d->x.get(), at[x].data, d->state.get(), at[h].data, d->y.get(), at[y].data,
                weight_bytes, at[dweights].data, d->workspace_bytes, at[workspace].data,
                reserve_bytes, at[reserve].data);
  });
  int64_t done = 0;
  in_flat_order(gradients.dweights, [&](const AnyView& out) {
    if (!is_given(out)) return;
    const int64_t first = std::exchange(done, done + static_cast<int64_t>(out.size()));
    detail::evaluate(kGradient, stream, out, flat.slice(first, done).reshaped(out.shape()));
  });
}

}  // namespace ferry::ops::recurrence
