#include "ferry/ops/detail/turn.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace ferry::ops::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// A ticket queue. It uses no mutex, because a forked child could inherit a mutex that is locked.
struct Queue {
  /// Does nothing if that turn has ended already.
  void end_turn(std::uint64_t ticket) noexcept {
    serving.compare_exchange_strong(ticket, ticket + 1);
  }

  std::atomic<std::uint64_t> tickets, serving, progress;
};

// Two devices that happen to share a queue lose only time.
constinit std::array<Queue, 251> queues{};
thread_local constinit Queue* own_queue = nullptr;

/// A forked child has none of the threads that held tickets.
[[gnu::constructor]] void forget_tickets_in_children() {
  pthread_atfork(nullptr, nullptr, [] {
    for (Queue& queue : queues) queue.serving = queue.tickets.load();
  });
}

}  // namespace

Turn::Turn(const Device& device) : is_outermost_(own_queue == nullptr) {
  if (!is_outermost_) return;
  const Hardware& hardware = device.hardware();
  Queue& queue = queues[(std::hash<std::string>()(hardware.backend) + hardware.id) % queues.size()];
  own_queue = &queue;
  ticket_ = queue.tickets++;
  std::uint64_t seen = 0;
  auto since = Clock::now();
  for (std::uint64_t serving = 0; (serving = queue.serving) < ticket_;) {
    // Both only grow, so their sum changes when either does.
    if (const std::uint64_t progress = serving + queue.progress; progress != seen) {
      seen = progress;
      since = Clock::now();
    }
    if (Clock::now() - since > std::chrono::seconds(3)) queue.end_turn(serving);
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

Turn::~Turn() {
  if (is_outermost_) std::exchange(own_queue, nullptr)->end_turn(ticket_);
}

void Turn::note_progress() noexcept { ++own_queue->progress; }

}  // namespace ferry::ops::detail
