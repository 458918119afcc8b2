#include "ferry/backends/cuda/detail/gates.h"

#include <atomic>

namespace ferry::cuda::detail {
namespace {

constexpr std::size_t kFlagsInPage = 1024;

// A flag only counts up, so it can serve the next gate before a stream has seen it open.
struct Gates {
  std::mutex mutex;
  std::vector<std::uint32_t*> idle_flags;
  std::size_t flags = 0;
  std::atomic<int> closed{0};
  std::vector<std::function<void()>> postponed;
};

Gates& gates() {
  static Gates& instance = *new Gates;
  return instance;
}

std::uint32_t* take_flag(ContextState& context) {
  Gates& all = gates();
  std::unique_lock lock(all.mutex);
  if (all.idle_flags.empty()) {
    // Unlocked, because the driver may be waiting for a gate that needs the lock to open.
    lock.unlock();
    void* page = nullptr;
    // The primary context is the one that is sure to outlast the flags.
    const Unobtrusive api(ContextState::primary(context.ordinal()));
    context.check(api->cuMemHostAlloc(&page, kFlagsInPage * sizeof(std::uint32_t),
                                      kHostAllocPortable | kHostAllocMapped),
                  "cuMemHostAlloc");
    lock.lock();
    all.idle_flags.reserve(all.flags += kFlagsInPage);
    for (std::size_t i = 0; i < kFlagsInPage; ++i) {
      all.idle_flags.push_back(new (static_cast<std::uint32_t*>(page) + i) std::uint32_t(0));
    }
  }
  std::uint32_t* flag = all.idle_flags.back();
  all.idle_flags.pop_back();
  return flag;
}

class Gate {
 public:
  explicit Gate(ContextState& context) : flag_(take_flag(context)), open_value_(*flag_ + 1) {
    ++gates().closed;
  }
  ~Gate() {
    if (forked()) return;
    std::atomic_ref(*flag_).store(open_value_);
    --gates().closed;
    const std::lock_guard lock(gates().mutex);
    gates().idle_flags.push_back(flag_);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  void hold(ContextState& context, CUstream_st* stream) const {
    const Current api(context.handle());
    context.check(api->cuStreamWaitValue32(stream, address_of(flag_), open_value_, kWaitAtLeast),
                  "cuStreamWaitValue32");
  }

 private:
  std::uint32_t* flag_;
  std::uint32_t open_value_;
};

}  // namespace

std::shared_ptr<void> close_gate(ContextState& context, CUstream_st* stream) {
  auto gate = std::make_shared<Gate>(context);
  gate->hold(context, stream);
  return gate;
}

bool any_gate_closed() noexcept { return gates().closed > 0; }

void release_when_ungated(std::function<void()> release) noexcept {
  if (forked()) return;
  if (any_gate_closed()) {
    try {
      const std::lock_guard lock(gates().mutex);
      gates().postponed.push_back(release);
      return;
    } catch (const std::bad_alloc&) {  // Ignored: it is released now instead.
    }
  }
  release();
  run_postponed_releases(false);
}

bool run_postponed_releases(bool force) noexcept {
  if (forked() || (!force && any_gate_closed())) return false;
  std::vector<std::function<void()>> due;
  {
    const std::lock_guard lock(gates().mutex);
    due.swap(gates().postponed);
  }
  for (const auto& release : due) release();
  return !due.empty();
}

}  // namespace ferry::cuda::detail
