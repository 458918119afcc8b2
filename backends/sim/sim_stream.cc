#include "ferry/backends/sim/sim_stream.h"

#include <thread>

namespace ferry::sim {

void SimStream::enqueue(std::function<void()> function) {
  enter(Call::kEnqueue);
  enqueue_late(std::move(function));
}

std::shared_ptr<IEvent> SimStream::record() {
  enter(Call::kRecord);
  return HostStream::record();
}

bool SimStream::wait(const std::shared_ptr<IEvent>& event) {
  enter(Call::kWait);
  return HostStream::wait(event);
}

void SimStream::enqueue_late(std::function<void()> function) {
  std::chrono::microseconds delay{0};
  if (max_delay_.count() > 0) {
    const std::lock_guard lock(mutex_);
    delay = std::chrono::microseconds(random_() % (max_delay_.count() + 1));
  }
  HostStream::enqueue([delay, function = std::move(function)] {
    std::this_thread::sleep_for(delay);
    function();
  });
}

void SimStream::enter(Call call, std::function<void()> damage) {
  if (const std::optional<Error> error = faults_.enter(call)) {
    enqueue_late([error = *error, damage = std::move(damage)] {
      if (damage) damage();
      throw Error(error);
    });
  }
}

}  // namespace ferry::sim
