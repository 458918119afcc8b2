#include "ferry/kernels/detail/sharing.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "ferry/backends/native/threads.h"

namespace ferry::detail::portable {
namespace {

/// This many elements of any type are a whole number of the cache's lines.
constexpr std::int64_t kLine = 64;

/// Where part `index` of `parts` equal ones starts.
std::int64_t edge(std::int64_t total, std::int64_t parts, std::int64_t index) {
  return total / parts * index + std::min(index, total % parts);
}

/// The consecutive chunks that one worker starts with. Other workers take chunks from here once
/// they have finished their own.
struct alignas(64) Run {
  std::atomic<std::int64_t> next;
  std::int64_t end;
};

}  // namespace

Chunks::Chunks(const Box& range, int axes, std::int64_t wanted) : range_(range), axes_(axes) {
  for (int axis = 0; axis < axes; ++axis) {
    cuts_[axis] = std::min(range.end[axis] - range.begin[axis], (wanted + size_ - 1) / size_);
    size_ *= cuts_[axis];
  }
}

Box Chunks::operator[](std::int64_t index) const {
  Box box = range_;
  for (int axis = axes_; axis-- > 0; index /= cuts_[axis]) {
    const std::int64_t extent = range_.end[axis] - range_.begin[axis];
    const std::int64_t part = index % cuts_[axis];
    // Cut long rows at whole cache lines, because a vector that lies across two lines takes two
    // loads.
    const std::int64_t unit = axis + 1 == axes_ && extent >= 16 * kLine * cuts_[axis] ? kLine : 1;
    const std::int64_t units = extent / unit;
    box.begin[axis] = range_.begin[axis] + edge(units, cuts_[axis], part) * unit;
    if (part + 1 < cuts_[axis])
      box.end[axis] = range_.begin[axis] + edge(units, cuts_[axis], part + 1) * unit;
  }
  return box;
}

void share(std::int64_t chunks, int workers, const std::function<void(int, std::int64_t)>& work) {
  if (workers == 1) {
    for (std::int64_t chunk = 0; chunk < chunks; ++chunk) work(0, chunk);
    return;
  }
  // With one chunk for each worker, `for_each_part` balances the work by itself. The counters in
  // `Run` would only add traffic between the cores' caches.
  if (chunks == workers)
    return native::for_each_part(workers,
                                 [&](std::int64_t part) { work(static_cast<int>(part), part); });
  std::vector<Run> runs(workers);
  for (int i = 0; i < workers; ++i) {
    runs[i].next.store(edge(chunks, workers, i), std::memory_order_relaxed);
    runs[i].end = edge(chunks, workers, i + 1);
  }
  native::for_each_part(workers, [&](std::int64_t part) {
    const auto worker = static_cast<int>(part);
    try {
      for (int i = 0; i < workers; ++i) {
        Run& run = runs[(worker + i) % workers];
        while (run.next.load(std::memory_order_relaxed) < run.end) {
          const std::int64_t chunk = run.next++;
          if (chunk < run.end) work(worker, chunk);
        }
      }
    } catch (...) {
      for (Run& run : runs) run.next = run.end;
      throw;
    }
  });
}

}  // namespace ferry::detail::portable
