#include "ferry/backends/sim/faults.h"

namespace ferry::sim {

void Faults::arm(std::uint64_t n, Call call, Failure failure) {
  const std::lock_guard lock(mutex_);
  remaining_ = n;
  call_ = call;
  failure_ = failure;
}

std::uint64_t Faults::count(Call call) {
  const std::lock_guard lock(mutex_);
  return counts_.at(static_cast<std::size_t>(call));
}

std::optional<Error> Faults::enter(Call call) {
  const auto index = static_cast<std::size_t>(call);
  const std::lock_guard lock(mutex_);
  ++counts_[static_cast<std::size_t>(Call::kAny)];
  ++counts_[index];
  if (remaining_ == 0 || (call_ != Call::kAny && call_ != call) || --remaining_ > 0) return {};

  constexpr std::array kNames{"call",    "allocation", "copy", "stream creation",
                              "enqueue", "record",     "wait"};
  Error error(call == Call::kAllocate ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
              std::string("simulated failure of ") + kNames[index]);
  if (failure_ == Failure::kAtOnce || call == Call::kAllocate || call == Call::kCreateStream) {
    throw Error(error);
  }
  return error;
}

}  // namespace ferry::sim
