#include "ferry/backends/cuda/detail/gates.h"

#include <atomic>
#include <condition_variable>
#include <map>
#include <utility>

namespace ferry::cuda::detail {
namespace {

constexpr std::size_t kFlagsInPage = 1024;

// A gate opens by incrementing its flag, and a stream waits for "at least" that value. So a flag
// can be reused for the next gate even before the stream has seen the last one open.
struct Flags {
  std::vector<std::uint32_t*> idle;
  std::size_t count = 0;
};

struct Gates {
  std::mutex mutex;
  /// By the id of the primary context that allocated them, since resetting it frees them.
  std::map<std::uint64_t, Flags> flags;
  std::condition_variable changed;
  std::atomic<int> closed{0};
  int ungated_calls = 0;
  std::vector<std::function<void()>> postponed;
};

Gates& gates() {
  static Gates& instance = *new Gates;
  return instance;
}

std::uint32_t* take_flag(ContextState& context, CUctx_st* primary, std::uint64_t primary_id) {
  std::unique_lock lock(gates().mutex);
  Flags& flags = gates().flags[primary_id];
  if (flags.idle.empty()) {
    // Unlocked, because the driver may be waiting for a gate that needs the lock to open.
    lock.unlock();
    void* page = nullptr;
    context.check(Current(primary)->cuMemHostAlloc(&page, kFlagsInPage * sizeof(std::uint32_t),
                                                   kHostAllocPortable | kHostAllocMapped),
                  "cuMemHostAlloc");
    lock.lock();
    flags.idle.reserve(flags.count += kFlagsInPage);
    for (std::size_t i = 0; i < kFlagsInPage; ++i) {
      flags.idle.push_back(new (static_cast<std::uint32_t*>(page) + i) std::uint32_t(0));
    }
  }
  std::uint32_t* flag = flags.idle.back();
  flags.idle.pop_back();
  return flag;
}

/// Waits until no gate is closed, and runs the postponed releases. While it lives, `lock` is
/// released and no gate can close.
class Ungated {
 public:
  explicit Ungated(std::unique_lock<std::mutex>& lock) : lock_(lock) {
    ++gates().ungated_calls;
    gates().changed.wait(lock, [] { return gates().closed == 0; });
    const auto due = std::exchange(gates().postponed, {});
    lock.unlock();
    for (const auto& release : due) release();
  }
  ~Ungated() {
    lock_.lock();
    --gates().ungated_calls;
    gates().changed.notify_all();
  }
  Ungated(const Ungated&) = delete;
  Ungated& operator=(const Ungated&) = delete;

 private:
  std::unique_lock<std::mutex>& lock_;
};

class Gate {
 public:
  explicit Gate(ContextState& context)
      : primary_(ContextState::primary(context.ordinal())),
        primary_id_(ContextState::id_of(primary_)),
        flag_(take_flag(context, primary_, primary_id_)),
        open_value_(*flag_ + 1) {
    std::unique_lock lock(gates().mutex);
    gates().changed.wait(lock, [] { return gates().ungated_calls == 0; });
    ++gates().closed;
  }
  ~Gate() {
    if (forked()) return;
    if (!ContextState::was_reset(primary_, primary_id_)) std::atomic_ref(*flag_).store(open_value_);
    std::unique_lock lock(gates().mutex);
    gates().flags[primary_id_].idle.push_back(flag_);
    if (--gates().closed > 0) return;
    gates().changed.notify_all();
    // A call that is already waiting will run the releases itself.
    if (gates().ungated_calls == 0 && !gates().postponed.empty()) const Ungated releasing(lock);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  void hold(ContextState& context, CUstream_st* stream) const {
    const Current api(context);
    context.check(api->cuStreamWaitValue32(stream, address_of(flag_), open_value_, kWaitAtLeast),
                  "cuStreamWaitValue32");
  }

 private:
  // The flag is from the primary context, which outlasts any other on its card.
  CUctx_st* primary_;
  std::uint64_t primary_id_;
  std::uint32_t* flag_;
  std::uint32_t open_value_;
};

}  // namespace

std::shared_ptr<void> close_gate(ContextState& context, CUstream_st* stream) {
  context.check_not_reset();
  auto gate = std::make_shared<Gate>(context);
  gate->hold(context, stream);
  return gate;
}

bool any_gate_closed() noexcept { return gates().closed > 0; }

void run_ungated(const std::function<void()>& action) {
  std::unique_lock lock(gates().mutex);
  const Ungated ungated(lock);
  action();
}

void try_ungated(const std::function<void()>& action) {
  std::unique_lock lock(gates().mutex);
  if (any_gate_closed()) return;
  const Ungated ungated(lock);
  action();
}

void release_when_ungated(const std::function<void()>& release) noexcept {
  if (forked()) return;
  std::unique_lock lock(gates().mutex);
  if (any_gate_closed()) {
    try {
      gates().postponed.push_back(release);
      return;
    } catch (const std::bad_alloc&) {  // Ignored: it waits for the gates instead.
    }
  }
  const Ungated ungated(lock);
  release();
}

bool finish_releases() noexcept {
  if (forked()) return false;
  std::unique_lock lock(gates().mutex);
  if (gates().postponed.empty()) return false;
  const Ungated releasing(lock);
  return true;
}

}  // namespace ferry::cuda::detail
