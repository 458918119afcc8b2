#include "ferry/framework/detail/watch.h"

#include "ferry/framework/detail/parking.h"

namespace ferry::detail {
namespace {

class Watcher final : public Task {
 public:
  Watcher(const Stamp& stamp, std::function<void()> callback) : callback_(std::move(callback)) {
    if (!stamp.done()) events_ = stamp.timeline->events_covering(stamp.seq);
  }

  void run() noexcept override {
    while (next_ < events_.size()) {
      if (park(*this, events_[next_++])) return;
    }
    events_.clear();
    callback_();
    delete this;
  }

 private:
  std::function<void()> callback_;
  std::vector<std::shared_ptr<IEvent>> events_;
  std::size_t next_ = 0;
};

}  // namespace

void watch(const Stamp& stamp, Callback kind, std::function<void()> callback) {
  auto watcher = std::make_unique<Watcher>(stamp, std::move(callback));
  watcher->is_coroutine = kind == Callback::kCoroutine;
  submit(*watcher);
  [[maybe_unused]] const Watcher* owned_by_itself = watcher.release();
}

}  // namespace ferry::detail
