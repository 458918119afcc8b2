#include "ferry/framework/detail/watch.h"

#include <map>

#include "ferry/framework/detail/thread.h"

namespace ferry::detail {
namespace {

struct Watched {
  Callback kind;
  std::function<void()> callback;
};

using Points = std::multimap<std::uint64_t, Watched>;

/// One thread's points. It is blocked on the first, so only later ones can join.
struct Watcher {
  std::shared_ptr<Timeline> timeline;
  Points points;
};

struct Watchers {
  std::mutex mutex;
  std::multimap<std::uint64_t, Watcher> by_timeline;
};

Watchers& watchers() {
  static Watchers& instance = *new Watchers;
  return instance;
}

void call_beside(const Watched& watched) {
  try {
    if (watched.kind == Callback::kMayBlock) return start_thread(watched.callback);
  } catch (...) {  // Ignored: calling it here is better than never.
  }
  watched.callback();
}

void run(std::multimap<std::uint64_t, Watcher>::iterator self) {
  Points& points = self->second.points;
  for (std::unique_lock lock(watchers().mutex);; lock.lock()) {
    const Stamp next{self->second.timeline, points.begin()->first};
    lock.unlock();
    next.wait_quietly();

    lock.lock();
    const Points::node_type reached = points.extract(points.begin());
    const bool last = points.empty();
    if (last) watchers().by_timeline.erase(self);
    lock.unlock();
    if (last) return reached.mapped().callback();
    call_beside(reached.mapped());
  }
}

}  // namespace

void watch(const Stamp& stamp, Callback kind, std::function<void()> callback) {
  if (stamp.done()) return kind == Callback::kQuick ? callback() : start_thread(callback);
  Points one;
  one.emplace(stamp.seq, Watched{kind, std::move(callback)});

  auto& all = watchers().by_timeline;
  const std::lock_guard lock(watchers().mutex);
  for (auto [it, end] = all.equal_range(stamp.timeline->id()); it != end; ++it) {
    if (it->second.points.begin()->first <= stamp.seq) return it->second.points.merge(one);
  }
  const auto fresh = all.emplace(stamp.timeline->id(), Watcher{stamp.timeline, std::move(one)});
  try {
    start_thread([fresh] { run(fresh); });
  } catch (...) {
    all.erase(fresh);
    throw;
  }
}

}  // namespace ferry::detail
