#include <algorithm>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/rows.h"
#include "ferry/ops/ops.h"

namespace compare {
namespace {

/// A chain of small kernels, captured and instantiated by hand.
class BareGraph {
 public:
  BareGraph(const ferry::Device& device, int length, const float* x, const float* y)
      : bare_(device) {
    CUfunc_st* const add = bare_.kernel(kAddSource, "add");
    ok(bare_->cuStreamBeginCapture(stream_, ferry::cuda::detail::kCaptureRelaxed));
    for (int i = 0; i < length; ++i) bare_.launch(add, 1, 256, stream_, x, y);
    CUgraph_st* graph = nullptr;
    ok(bare_->cuStreamEndCapture(stream_, &graph));
    ok(bare_->cuGraphInstantiateWithFlags(&executable_, graph, 0));
    ok(bare_->cuGraphDestroy(graph));
  }
  ~BareGraph() { bare_->cuGraphExecDestroy(executable_); }
  BareGraph(const BareGraph&) = delete;
  BareGraph& operator=(const BareGraph&) = delete;

  void launch() const { ok(bare_->cuGraphLaunch(executable_, stream_)); }
  void wait() const { ok(bare_->cuStreamSynchronize(stream_)); }

 private:
  BareCuda bare_;
  CUstream_st* const stream_ = bare_.stream();
  CUgraphExec_st* executable_ = nullptr;
};

/// Samples the time of one launch in a run of 20. If `waits`, the time includes waiting for the
/// last launch to end; otherwise it covers only the enqueueing.
template <class Launch, class Wait>
Sampler launches(Launch launch, Wait wait, bool waits) {
  return [=] {
    constexpr int kCount = 20;
    const double seconds = time_each(1, [&] {
      for (int i = 0; i < kCount; ++i) launch();
      if (waits) wait();
    });
    wait();
    return seconds / kCount;
  };
}

void chain_rows(Table& table, const ferry::Device& device, int length) {
  const std::string name = "graph/" + std::to_string(length);
  const std::array kinds{"_launches", "_launches_enqueued", "_operations", "_under_guards"};
  if (std::ranges::count_if(
          kinds, [&](const char* kind) { return on_cuda(table, name + kind, device); }) == 0)
    return;
  const auto x = ones(256), y = ones(256);
  const ferry::Stream s = device.new_stream();
  const ferry::Kernel add = device.compile(kAddSource).kernel("add");
  const auto row = [&](const char* kind, bool waits, Target target, auto step) {
    const ferry::Graph graph = ferry::Graph::capture(s, [&] {
      for (int i = 0; i < length; ++i) step();
    });
    // A kernel this small takes a tenth longer at some addresses than at others, so both sides
    // get the same.
    graph.launch(s);
    const auto address_of = [&](const auto& tensor) {
      const auto access = tensor.read(s);
      return access.data();
    };
    const BareGraph theirs(device, length, address_of(x), address_of(y));
    s.synchronize();
    table.measure({name + kind, "a bare CUDA graph", target, 201},
                  launches([&] { graph.launch(s); }, [&] { s.synchronize(); }, waits),
                  launches([&] { theirs.launch(); }, [&] { theirs.wait(); }, waits));
  };
  const auto launch = [&] {
    ferry::launch(s, add, {1, 256}, ferry::read(x), ferry::read_write(y));
  };
  const Target target = Target::at_most(1.1);
  row(kinds[0], true, target, launch);
  row(kinds[1], false, Target::none(), launch);
  row(kinds[2], true, target, [&] { ferry::ops::assign(s, y, x + y); });

  BareCuda bare(device);
  CUfunc_st* const own = bare.kernel(kAddSource, "add");
  row(kinds[3], true, target, [&] {
    const auto [in, out] = ferry::acquire(s, ferry::read(x), ferry::read_write(y));
    bare.launch(own, 1, 256, ferry::cuda::native(s), in.data(), out.data());
  });
}

}  // namespace

void graph_rows(Table& table, const ferry::Device& device) {
  for (const int length : {200, 10}) chain_rows(table, device, length);
}

}  // namespace compare
