#include "ferry/backends/cuda/detail/cuda_graph.h"

#include <algorithm>

#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {
namespace {

/// A capture lasts for as long as the user keeps a guard open, which is usually microseconds.
constexpr std::chrono::seconds kLongestWaitForACapture{10};

int type_of(ContextState& context, CUgraphNode_st* node) {
  int type = 0;
  context.check(driver().cuGraphNodeGetType(node, &type), "cuGraphNodeGetType");
  return type;
}

class CudaGraph final : public IGraph {
 public:
  explicit CudaGraph(std::shared_ptr<ContextState> context) : context_(std::move(context)) {}
  ~CudaGraph() override {
    if (!graph) return;
    release_soon([context = context_, source = graph, executable = executable_.load()] {
      context->clean_up([&](const Driver& api) {
        if (executable) api.cuGraphExecDestroy(executable);
        api.cuGraphDestroy(source);
      });
    });
  }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  std::vector<CUgraphNode_st*> nodes() const {
    const Current api(*context_);
    std::size_t count = 0;
    context_->check(api->cuGraphGetNodes(graph, nullptr, &count), "cuGraphGetNodes");
    std::vector<CUgraphNode_st*> all(count);
    if (count != 0)
      context_->check(api->cuGraphGetNodes(graph, all.data(), &count), "cuGraphGetNodes");
    return all;
  }

  void instantiate() {
    CUgraphExec_st* made = nullptr;
    context_->check(Current(*context_)->cuGraphInstantiateWithFlags(&made, graph, 0),
                    "cuGraphInstantiate");
    executable_ = made;
  }

  void launch(IStream& stream) override {
    auto& on = static_cast<CudaStream&>(stream);
    const Submission submission(on);
    // The driver lets one thread at a time use a graph.
    const std::lock_guard lock(mutex_);
    if (submission.is_captured()) return on.capture.add(graph);
    if (!executable_) instantiate();
    context_->check(
        on.submit([&](const Driver& api) { return api.cuGraphLaunch(executable_, on.handle()); }),
        "cuGraphLaunch");
  }

  // Nodes that allocate, and later kinds, cannot be inside another graph.
  bool can_be_captured() const override {
    return std::ranges::all_of(
        nodes(), [&](CUgraphNode_st* node) { return type_of(*context_, node) < kAllocationNode; });
  }

  CUgraph_st* graph = nullptr;

 private:
  const std::shared_ptr<ContextState> context_;
  std::mutex mutex_;
  std::atomic<CUgraphExec_st*> executable_{nullptr};
};

}  // namespace

bool StreamCapture::is_this_threads() {
  std::unique_lock lock(mutex_);
  if (is_on() && thread_ == std::this_thread::get_id()) return true;
  if (ended_.wait_for(lock, kLongestWaitForACapture, [&] { return !is_on(); })) return false;
  throw Error(
      ErrorCode::kAccessConflict,
      "another thread is capturing the stream into a graph, and keeps an access open on it");
}

void StreamCapture::begin_capture() {
  if (!stream_.handle()) {
    throw Error(ErrorCode::kUnsupported,
                "CUDA cannot capture calls on its null stream; capture on another stream");
  }
  ContextState& context = stream_.context();
  std::unique_lock lock(mutex_);
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitForACapture;
  for (int none = 0; !submitters_.compare_exchange_strong(none, kWhileOn); none = 0) {
    if (std::chrono::steady_clock::now() > deadline)
      throw Error(ErrorCode::kAccessConflict, "other threads keep enqueuing on the stream");
    ended_.wait_for(lock, std::chrono::microseconds(10));
  }
  thread_ = std::this_thread::get_id();
  has_steps_ = false;
  ends_of_steps_.clear();
  try {
    // In the other modes, the driver would refuse the allocations of the libraries that are called.
    context.check(Current(context)->cuStreamBeginCapture(stream_.handle(), kCaptureRelaxed),
                  "cuStreamBeginCapture");
  } catch (...) {
    submitters_ -= kWhileOn;
    throw;
  }
}

StreamCapture::Nodes StreamCapture::last_nodes(CUgraph_st** graph) const {
  int status = 0;
  CUgraphNode_st* const* nodes = nullptr;
  std::size_t count = 0;
  ContextState& context = stream_.context();
  context.check(Current(context)->cuStreamGetCaptureInfo(stream_.handle(), &status, nullptr, graph,
                                                         &nodes, &count),
                "cuStreamGetCaptureInfo");
  if (status != kCaptureActive) throw Error(ErrorCode::kDevice, "CUDA has spoilt the capture");
  return {nodes, nodes + count};
}

void StreamCapture::follow(Nodes nodes) {
  ContextState& context = stream_.context();
  context.check(Current(context)->cuStreamUpdateCaptureDependencies(stream_.handle(), nodes.data(),
                                                                    nodes.size(), kSetDependencies),
                "cuStreamUpdateCaptureDependencies");
}

// A step with no work ends where those that it follows do.
void StreamCapture::begin_step(std::span<const std::size_t> after) {
  if (std::exchange(has_steps_, true)) ends_of_steps_.push_back(last_nodes());
  Nodes nodes;
  for (const std::size_t step : after) {
    for (CUgraphNode_st* node : ends_of_steps_.at(step)) {
      if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
    }
  }
  follow(std::move(nodes));
}

bool StreamCapture::follows_kernels() const {
  constexpr int kFirstWithEarlyStartsInGraphs = 12030;
  if (!has_steps_ || driver().version < kFirstWithEarlyStartsInGraphs) return false;
  const Nodes nodes = last_nodes();
  return !nodes.empty() && std::ranges::all_of(nodes, [&](CUgraphNode_st* node) {
    return type_of(stream_.context(), node) == kKernelNode;
  });
}

void StreamCapture::add(CUgraph_st* graph) {
  CUgraph_st* whole = nullptr;
  const Nodes before = last_nodes(&whole);
  CUgraphNode_st* node = nullptr;
  ContextState& context = stream_.context();
  context.check(
      Current(context)->cuGraphAddChildGraphNode(&node, whole, before.data(), before.size(), graph),
      "cuGraphAddChildGraphNode");
  follow({node});
}

std::unique_ptr<IGraph> StreamCapture::end_capture() {
  ContextState& context = stream_.context();
  CUgraph_st* graph = nullptr;
  Result result = kSuccess;
  bool has_steps = false;
  {
    const std::lock_guard lock(mutex_);
    context.clean_up(
        [&](const Driver& api) { result = api.cuStreamEndCapture(stream_.handle(), &graph); });
    has_steps = has_steps_;
    submitters_ -= kWhileOn;
    ended_.notify_all();
  }
  auto made = std::make_unique<CudaGraph>(stream_.shared_context());
  made->graph = graph;
  context.check_not_reset();
  context.check(result, "cuStreamEndCapture");
  if (made->nodes().empty()) return nullptr;
  // A capture without steps holds the user's own CUDA calls. It usually becomes a child of another
  // graph and is never launched itself, so it is not instantiated yet.
  if (has_steps) made->instantiate();
  return made;
}

}  // namespace ferry::cuda::detail
