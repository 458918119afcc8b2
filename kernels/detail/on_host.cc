// Runs a call in the loops that the user's compiler built, on the host or a simulated device.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <memory>
#include <vector>

#include "ferry/backends/native/threads.h"
#include "ferry/kernels/detail/operands.h"
#include "ferry/kernels/detail/sharing.h"
#include "ferry/kernels/detail/types.h"

namespace ferry::detail::portable {
namespace {

/// Less work than this is done by one thread.
constexpr double kSecondsWorthSharing = 8e-6;
/// A guess for a kernel that has not run yet and has no open loop.
constexpr double kSecondsForASimplePoint = 1e-9;
constexpr std::size_t kFewBytes = 32 << 10;
constexpr std::size_t kLargestCopy = 16 << 20;

/// Memory that is aligned for any value or element.
struct alignas(64) Line {
  std::byte bytes[64];
};

std::size_t lines_for(std::size_t bytes) { return (bytes + sizeof(Line) - 1) / sizeof(Line); }

/// Calls `function.operator()<T, kFold>()`.
template <class Function>
void visit(DType dtype, Fold fold, Function function) {
  visit_computed(dtype, [&]<class T>(T /*zero*/) {
    if (fold == Fold::kSum) function.template operator()<T, Fold::kSum>();
    if (fold == Fold::kMinimum) function.template operator()<T, Fold::kMinimum>();
    if (fold == Fold::kMaximum) function.template operator()<T, Fold::kMaximum>();
  });
}

/// One call's work on the host. It copies all that it needs, since it may run on a stream after the
/// call has returned.
class Job {
 public:
  Job(const Call& call, const Operands& operands, bool checked)
      : program_(call.program), box_(call.box), count_(call.count), checked_(checked) {
    std::size_t lines = 0;
    for (const auto& [role, type] : call.site.parameters)
      lines += role == Role::kValue ? lines_for(type.dtype.size) : 0;
    values_.resize(lines);
    may_alias_ = call.may_alias();
    Line* value = values_.data();
    for (std::size_t p = 0; p < call.size(); ++p) {
      const auto& [role, type] = call.parameter(p);
      Bound& bound = bounds_.emplace_back(Bound{operands[p].data, {}, {}, &call.site, p});
      if (role == Role::kValue) {
        bound.data = std::memcpy(value, call.arguments[p], type.dtype.size);
        value += lines_for(type.dtype.size);
      } else if (is_view(role) && type.rank != 0 && call.handle(p)) {
        std::copy_n(operands.strides(p), type.rank, bound.strides);
        bytes_ += call.handle(p)->size_bytes();
        std::ranges::copy(call.handle(p)->shape().extents(), bound.extents);
        is_contiguous_ &= bound.strides[type.rank - 1] == 1;
      }
      if (call.handle(p)) tensors_.push_back(p);
      if (call.can_copy(p)) copyable_.push_back({p, call.handle(p)->size()});
    }
  }

  bool has_started() const { return has_started_; }

  /// Runs the work again for a graph's launch. `data` has the current address of each tensor.
  void run_at(std::span<void* const> data) const {
    Job job(*this);
    for (std::size_t i = 0; i < tensors_.size(); ++i) job.bounds_[tensors_[i]].data = data[i];
    job.run();
  }

  void run() {
    has_started_ = true;
    std::int64_t chunks = 0;
    if (count_ != 0) {
      const int workers = choose_workers();
      const Chunks cut(box_, program_.site.axes, chunks_for(workers));
      chunks = cut.size();
      run_chunks(cut, static_cast<int>(std::min<std::int64_t>(workers, chunks)));
    }
    for (std::size_t p = 0; p < bounds_.size(); ++p) {
      if (is_result(parameter(p).role)) store_result(p, chunks);
    }
  }

 private:
  struct Copyable {
    std::size_t parameter;
    std::size_t size;
  };

  /// What one thread passes to the loop.
  struct alignas(64) Worker {
    PerParameter<Bound> bounds;
    std::vector<std::vector<Line>> copies;
    std::chrono::duration<double> time{};
    std::int64_t chunks = 0;
  };

  const Parameter& parameter(std::size_t p) const { return program_.site.parameters[p]; }

  int choose_workers() const {
    // A simulated device always uses every thread, so that races show. Its speed does not matter.
    if (checked_) return native::thread_count();
    const double known = program_.seconds_a_point.load(std::memory_order_relaxed);
    // A loop whose length depends on the data may be long this time, though it was short last time.
    // So trust the last timing only if the views are small.
    if (program_.has_open_loop && (known < 0 || bytes_ > kFewBytes)) return native::thread_count();
    const double seconds =
        (known < 0 ? kSecondsForASimplePoint : known) * static_cast<double>(count_);
    return seconds < kSecondsWorthSharing ? 1 : native::thread_count();
  }

  /// How many chunks to cut the range into. For a reduction, the count depends on the range alone
  /// and not on `workers`, so that the result has the same bits each time. Chunks are also short
  /// enough that a running sum of floats does not swallow the values added to it.
  std::int64_t chunks_for(int workers) const {
    if (!program_.reduces) {
      const std::int64_t each =
          program_.has_open_loop ? 32 : std::clamp<std::int64_t>(count_ / workers >> 15, 1, 32);
      return workers == 1 ? 1 : workers * each;
    }
    // Up to 64 chunks are enough for most hosts. Beyond that, cheap points go into longer chunks,
    // so that the overhead of each chunk stays small.
    const auto long_ones = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(count_ >> 14));
    const std::int64_t light = std::max(std::min<std::int64_t>(count_ >> 12, 64), long_ones);
    const std::int64_t least =
        std::clamp<std::int64_t>(program_.has_open_loop ? count_ : light, 1, 256);
    return std::clamp<std::int64_t>(count_ >> 18, least, 1 << 16);
  }

  void run_chunks(const Chunks& cut, int workers) {
    const Site& site = program_.site;
    const std::size_t copyable = copyable_.size();
    std::erase_if(copyable_, [&](const Copyable& view) {
      return checked_ || workers == 1 ||
             view.size * parameter(view.parameter).type.dtype.size > kLargestCopy ||
             std::cmp_greater(view.size * workers / 4, count_);
    });
    const auto accumulates = [](const Usage& usage) { return usage.accumulates.has_value(); };
    const bool is_alone =
        workers == 1 ||
        (program_.only_accumulates && copyable_.size() == copyable &&
         std::cmp_equal(copyable, std::ranges::count_if(program_.usages, accumulates)));
    const HostLoop loop = checked_                 ? site.checked
                          : !is_contiguous_        ? site.strided
                          : is_alone && site.alone ? site.alone
                          : may_alias_             ? site.strided
                                                   : site.contiguous;
    if (program_.reduces) partials_.resize(bounds_.size() * cut.size());
    std::vector<Worker> team(workers);
    // Reading the clock is costly beside a short chunk, so each of several workers times only its
    // first chunk. A lone worker times all of its chunks: otherwise a cheap first chunk could make
    // heavy work look too small to share.
    const bool samples = workers > 1 && !program_.has_open_loop;
    share(cut.size(), workers, [&](int index, std::int64_t chunk) {
      Worker& worker = team[index];
      if (worker.chunks++ == 0) prepare(worker);
      for (std::size_t p = 0; p < bounds_.size(); ++p) {
        if (is_result(parameter(p).role))
          worker.bounds[p].data = &partials_[p * cut.size() + chunk];
      }
      if (worker.chunks > 1 && samples) return loop(worker.bounds.data(), cut[chunk]);
      const auto start = std::chrono::steady_clock::now();
      loop(worker.bounds.data(), cut[chunk]);
      worker.time += std::chrono::steady_clock::now() - start;
    });
    double seconds = 0;
    for (const Worker& worker : team)
      seconds += worker.time.count() * (samples ? worker.chunks : 1);
    if (!checked_) {
      program_.seconds_a_point.store(static_cast<float>(seconds / static_cast<double>(count_)),
                                     std::memory_order_relaxed);
    }
    for (std::size_t i = 0; i < copyable_.size(); ++i) fold_copies(i, team);
  }

  void prepare(Worker& worker) const {
    worker.bounds = bounds_;
    for (const auto& [p, size] : copyable_) {
      const DType dtype = parameter(p).type.dtype;
      void* const data = worker.copies.emplace_back(lines_for(size * dtype.size)).data();
      visit(dtype, *program_.usages[p].accumulates, [data, count = size]<class T, Fold kFold> {
        std::fill_n(static_cast<T*>(data), count, identity<kFold, T>());
      });
      worker.bounds[p].data = data;
    }
  }

  void fold_copies(std::size_t copy, const std::vector<Worker>& team) const {
    const std::size_t p = copyable_[copy].parameter;
    const std::size_t size = copyable_[copy].size;
    // Several threads fold the copies, because those are in other cores' caches, which one core
    // alone reads slowly.
    const std::size_t each = std::clamp<std::size_t>(size / team.size() / 64 * 64, 256, 16 << 10);
    const auto pieces = static_cast<std::int64_t>((size + each - 1) / each);
    visit(parameter(p).type.dtype, *program_.usages[p].accumulates, [&]<class T, Fold kFold> {
      native::for_each_part(pieces, [&](std::size_t piece) {
        T* const into = static_cast<T*>(bounds_[p].data);
        for (const Worker& worker : team) {
          if (worker.chunks == 0) continue;
          const T* const from = static_cast<const T*>(worker.bounds[p].data);
          for (std::size_t i = piece * each; i < std::min(size, (piece + 1) * each); ++i)
            into[i] = folded<kFold>(into[i], from[i]);
        }
      });
    });
  }

  /// Folds the chunks' results pairwise, which has less rounding error than folding them one by
  /// one.
  void store_result(std::size_t p, std::int64_t chunks) {
    const DType dtype = parameter(p).type.dtype;
    visit(dtype, fold_of(parameter(p).role), [&]<class T, Fold kFold> {
      const auto part = [&](std::int64_t chunk) -> T& {
        return *reinterpret_cast<T*>(&partials_[p * chunks + chunk]);
      };
      for (std::int64_t step = 1; step < chunks; step *= 2) {
        for (std::int64_t i = 0; i + step < chunks; i += 2 * step)
          part(i) = folded<kFold>(part(i), part(i + step));
      }
      const T result = chunks == 0 ? identity<kFold, T>() : part(0);
      void* const target = bounds_[p].data;
      if (dtype == DType::kFloat16) {
        *static_cast<Half*>(target) = Half(static_cast<float>(result));
      } else if (dtype == DType::kBFloat16) {
        *static_cast<BFloat16*>(target) = BFloat16(static_cast<float>(result));
      } else {
        *static_cast<T*>(target) = result;
      }
    });
  }

  struct alignas(8) Partial {
    std::byte bytes[8];
  };

  Program& program_;
  const Box box_;
  const std::int64_t count_;
  const bool checked_;
  bool has_started_ = false;
  bool is_contiguous_ = true;
  bool may_alias_ = false;
  std::size_t bytes_ = 0;  // Of all the views.
  PerParameter<Bound> bounds_;
  PerParameter<std::size_t> tensors_;  // The parameters that have one.
  std::vector<Line> values_;
  std::vector<Copyable> copyable_;
  std::vector<Partial> partials_;  // For each parameter, one for each chunk.
};

}  // namespace

void run_on_host(const Place& place, const Call& call, bool checked) {
  Operands operands(call);
  operands.open(place);
  const auto job = std::make_shared<Job>(call, operands, checked);
  if (capture_of(place.timeline)) {
    Recorder::current()->add(place, operands.leases(),
                             HostWork([job](std::span<void* const> data) { job->run_at(data); }));
    return operands.close(Ending::kPublish);
  }
  try {
    std::optional<Span> span;
    if (place.device.observed())
      observe_launch(span, place, call.site.definition.name, operands.all());
    place.timeline.enqueue([job] { job->run(); });
  } catch (...) {
    if (place.timeline.is_inline() && job->has_started()) operands.abandon();
    throw;
  }
  operands.close(Ending::kPublish);
}

}  // namespace ferry::detail::portable
