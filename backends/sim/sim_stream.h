// A simulated stream, which delays its work and fails on request.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <random>

#include "ferry/backends/sim/faults.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/host_stream.h"

namespace ferry::sim {

class SimStream : public HostStream, public detail::ICheapEvents {
 public:
  SimStream(Faults& faults, std::uint64_t seed, std::chrono::microseconds max_delay)
      : faults_(faults), max_delay_(max_delay), random_(seed) {}

  void enqueue(std::function<void()> function) override;
  std::shared_ptr<IEvent> record() override;
  bool wait(const std::shared_ptr<IEvent>& event) override;
  void synchronize() override { HostStream::record()->synchronize(); }
  /// This is not counted as a call.
  std::shared_ptr<IEvent> record_cheaply() override { return HostStream::record(); }
  void* extension(const boost::typeindex::type_index& type) override {
    return offer<IHostFunctions, ITiming, detail::ICheapEvents>(this, type);
  }

  /// Enqueues work that is not counted as a call.
  void enqueue_late(std::function<void()> function);
  /// Counts a call, and enqueues its failure if it is to have one.
  void enter(Call call, std::function<void()> damage = nullptr);

 private:
  Faults& faults_;
  const std::chrono::microseconds max_delay_;
  detail::Mutex mutex_;
  std::minstd_rand random_;
};

}  // namespace ferry::sim
