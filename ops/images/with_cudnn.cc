// Convolution with cuDNN: times its plans once for each shape, and keeps the fastest.
#include <algorithm>
#include <chrono>
#include <map>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/images/cudnn_plans.h"

namespace ferry::ops::images {
namespace {

using namespace gpu::cudnn;
using detail::is_given;
using ferry::detail::OpenOperands;
using std::int64_t;

/// How a shape is computed.
struct Choice {
  enum class Way : std::uint8_t { kNone, kPlan, kDirect };
  Way way = Way::kNone;
  std::shared_ptr<CudnnPlan> plan = {};
};

/// The choices that have been made for one device.
class Choices {
 public:
  using Key = std::array<int64_t, 23>;

  std::optional<Choice> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = all_.find(key);
    return found == all_.end() ? std::nullopt : std::optional(found->second);
  }
  /// Of two threads that timed one shape, both use the first's, so that they get the same bits.
  Choice keep(const Key& key, const Choice& choice) {
    std::map<Key, Choice> forgotten;
    const std::lock_guard lock(mutex_);
    if (all_.size() == kMostShapes) forgotten.swap(all_);
    return all_.try_emplace(key, choice).first->second;
  }

 private:
  static constexpr std::size_t kMostShapes = 4096;

  std::mutex mutex_;
  std::map<Key, Choice> all_;
};

bool is_aligned(const ferry::detail::Lease& lease) {
  return reinterpret_cast<std::uintptr_t>(lease.data) % kCudnnAlignment == 0;
}

class CudnnCall {
 public:
  CudnnCall(const Stream& stream, const Convolution& op, Order order)
      : stream_(stream), op_(op), order_(order) {
    const auto suits = [&](const AnyView& x) { return x.dtype() == op.x.dtype(); };
    can_fuse_ =
        op.has_epilogue() &&
        (op.activation == Activation::kNone || op.activation == Activation::kRelu) &&
        (!is_given(op.bias) || (suits(op.bias) && op.bias.is_dense())) &&
        (!is_given(op.residual) || (suits(op.residual) && in_order(op.residual, order).is_dense()));
  }

  bool run() {
    Session::prepare(stream_);
    const AnyView out = op_.output();
    align();
    const Device device = stream_.device();
    Choices& choices = device.attached<Choices>([] { return std::make_unique<Choices>(); });
    const Choices::Key key = key_on(device);
    std::optional<Choice> choice = choices.find(key);
    if (!choice)
      choice = choices.keep(key, detail::is_captured() ? fastest_in_a_graph() : fastest());
    if (choice->way == Choice::Way::kNone) return false;
    run(*choice);
    deliver(op_.name(), stream_, op_.output(), out);
    return true;
  }

 private:
  /// The operands that a plan names, as dense views, with their accesses.
  struct Named {
    Named(Convolution& op, Order order, bool is_fused) {
      int64_t id = kIdOfX;
      for (AnyView* x : {&op.x, &op.weights, &op.y, &op.bias, &op.residual}) {
        if (id <= kIdOfY || (is_fused && is_given(*x))) {
          given[count] = x;
          dense[count] = id == kIdOfBias ? *x : in_order(*x, order);
          uses[count] = x == &op.output() ? gpu::writes(dense[count]) : gpu::reads(dense[count]);
          ids[count++] = id;
        }
        ++id;
      }
    }

    std::size_t count = 0;
    std::array<AnyView*, 5> given{};
    std::array<AnyView, 5> dense;
    std::array<int64_t, 5> ids{};
    std::array<gpu::Use, 6> uses{};  // With room for a workspace.
  };

  /// cuDNN's fast kernels need aligned operands, so one that starts elsewhere is copied.
  void align() {
    const Named named(op_, order_, can_fuse_);
    std::array<bool, 5> is_off{};
    {
      const Where where(stream_);
      const OpenOperands open(where, std::span(named.uses).first(named.count));
      for (std::size_t k = 0; k < named.count; ++k) is_off[k] = !is_aligned(open[k]);
    }
    for (std::size_t k = 0; k < named.count; ++k) {
      if (!is_off[k]) continue;
      AnyView& x = *named.given[k];
      const AnyView copy = &x == &op_.bias ? AnyView(AnyTensor(x.dtype(), x.shape()))
                                           : new_images(x.dtype(), x.shape(), order_);
      if (&x != &op_.output()) detail::evaluate(op_.name(), stream_, copy, x);
      x = copy;
    }
  }

  Choices::Key key_on(const Device& device) const {
    const Shape &x = op_.x.shape(), &w = op_.weights.shape();
    const auto& [down, across] = op_.windows;
    return {static_cast<int64_t>(op_.pass),
            static_cast<int64_t>(order_),
            gpu::key_of(op_.x.dtype()),
            op_.allow_tf32,
            x[0],
            x[1],
            x[2],
            x[3],
            w[0],
            w[1],
            w[2],
            w[3],
            down.stride,
            down.padding,
            down.dilation,
            across.stride,
            across.padding,
            across.dilation,
            can_fuse_,
            detail::is_captured(),
            is_given(op_.bias) * 2 + is_given(op_.residual),
            static_cast<int64_t>(op_.activation),
            static_cast<int64_t>(detail::room_on(device))};
  }

  void run(const Choice& choice) {
    if (choice.way == Choice::Way::kDirect) return convolve_directly(stream_, op_, order_);
    execute(choice.plan);
    if (!choice.plan->is_fused && op_.has_epilogue())
      detail::evaluate(op_.name(), stream_, op_.y, op_.finished(op_.y));
  }

  void execute(const std::shared_ptr<CudnnPlan>& plan) {
    Named named(op_, order_, plan->is_fused);
    const AnyTensor workspace(DType::kUInt8, {plan->workspace_bytes}, "cuDNN's workspace");
    named.uses[named.count] = gpu::writes(workspace);
    const Where where(stream_);
    OpenOperands open(where, std::span(named.uses).first(named.count + 1));
    for (std::size_t k = 0; k < named.count; ++k) {
      if (!is_aligned(open[k]))
        throw Error(ErrorCode::kOutOfMemory, "an operand of cuDNN was evicted");
    }
    open.expect_work();
    open.call([plan, ids = named.ids, count = named.count](const Stream& on,
                                                           const ferry::detail::Locations& at) {
      std::array<void*, 5> addresses{};
      for (std::size_t k = 0; k < count; ++k) addresses[k] = at[k].data;
      const Description pack =
          Description(kAddresses)
              .set_all<int64_t>(kAddressIds, kOfInt64, std::span(ids).first(count))
              .set_all<void*>(kAddressValues, kOfPointer, std::span(addresses).first(count))
              .set(kAddressOfWorkspace, kOfPointer, at[count].data)
              .finish();
      const Session session(on);
      const std::lock_guard lock(plan->in_use);
      FERRY_CUDNN(cudnnBackendExecute, session.handle(), plan->description.native(), pack.native());
    });
    open.finish();
  }

  /// For a call that is being captured, whose own tensors must not be touched.
  Choice fastest_in_a_graph() const {
    const ferry::detail::Uncaptured now;
    const Stream stream = stream_.device().new_stream();
    Convolution like = op_;
    for (AnyView* x : {&like.x, &like.weights, &like.y, &like.bias, &like.residual}) {
      if (!is_given(*x)) continue;
      *x = x == &like.bias ? AnyView(AnyTensor(x->dtype(), x->shape()))
                           : new_images(x->dtype(), x->shape(), order_);
      detail::evaluate(op_.name(), stream, *x, uniform(1) - 0.5);
    }
    Session::prepare(stream);
    CudnnCall rehearsal(stream, like, order_);
    rehearsal.can_fuse_ = can_fuse_;
    rehearsal.is_for_graph_ = true;
    return rehearsal.fastest();
  }

  /// A small convolution takes the card less time than its call takes the host, and in a graph only
  /// the card's time counts.
  double seconds_in_a_graph(const Choice& choice, int count) {
    const Graph graph = Graph::capture(stream_, [&] {
      for (int i = 0; i < count; ++i) run(choice);
    });
    double least = INFINITY;
    for (int i = 0; i < 4; ++i) least = std::min(least, seconds_of([&] { graph.launch(stream_); }));
    return least / count;
  }

  template <class Work>
  double seconds_of(Work work) const {
    const auto start = std::chrono::steady_clock::now();
    work();
    stream_.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// The time of one call, averaged over several in a row. A choice that is far slower than `best`
  /// is not timed again.
  double seconds_for(const Choice& choice, double best) {
    const auto sample = [&](int count) {
      return seconds_of([&] {
               for (int i = 0; i < count; ++i) run(choice);
             }) /
             count;
    };
    const double first = sample(1);  // Loads its kernels too, which takes less than a second.
    const double once = first > 2 * best + 1 ? first : sample(1);
    if (once > 2 * best + 50e-6) return once;
    const int count = static_cast<int>(std::clamp(500e-6 / once, 1.0, 16.0));
    if (is_for_graph_) return seconds_in_a_graph(choice, count);
    return std::min(sample(count), sample(count));
  }

  Choice fastest() {
    const std::size_t bytes = op_.x.size_bytes() + op_.weights.size_bytes() + op_.y.size_bytes() +
                              op_.residual.size_bytes();
    const std::uint64_t room = detail::room_on(stream_.device());
    const std::size_t workspace = std::min<std::uint64_t>(
        (room - std::min<std::uint64_t>(room, bytes)) / 2, 8 * bytes + (256 << 20));
    std::vector<Choice> candidates;
    for (const bool is_fused : {true, false}) {
      if (is_fused && !can_fuse_) continue;
      for (auto& plan : cudnn_plans(stream_, op_, order_, is_fused, workspace))
        candidates.push_back({Choice::Way::kPlan, std::move(plan)});
    }
    // cuDNN may take the groups one after another.
    if (op_.groups > 1 && op_.inputs() * op_.outputs() <= 1024)
      candidates.push_back({Choice::Way::kDirect});

    Choice best;
    double least = INFINITY;
    bool lacks_room = false;
    for (const Choice& candidate : candidates) {
      lacks_room |= !detail::finds_room([&] {
        gpu::runs_if_supported(stream_, [&] {
          const double seconds = seconds_for(candidate, least);
          if (seconds < least) best = candidate, least = seconds;
          return true;
        });
      });
    }
    // The lack of memory may be temporary, so it must not be cached as "cuDNN has no plan".
    if (best.way == Choice::Way::kNone && lacks_room)
      detail::refuse_for_room(op_.name(), stream_.device(), "workspace");
    return best;
  }

  const Stream& stream_;
  Convolution op_;
  Order order_;
  bool can_fuse_;
  bool is_for_graph_ = false;
};

}  // namespace

bool convolve_with_cudnn(const Stream& stream, const Convolution& op, Order order) {
  return gpu::runs_if_supported(stream, [&] { return CudnnCall(stream, op, order).run(); });
}

}  // namespace ferry::ops::images
