// Counts a simulated device's calls and picks the one that fails.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>

#include "ferry/backends/sim/sim.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/error.h"

namespace ferry::sim {

class Faults {
 public:
  void arm(std::uint64_t n, Call call, Failure failure);
  std::uint64_t count(Call call);

  /// Counts a call. If it is to fail, throws, or returns the error for its stream to meet later.
  std::optional<Error> enter(Call call);

 private:
  detail::Mutex mutex_;
  std::array<std::uint64_t, static_cast<std::size_t>(Call::kWait) + 1> counts_{};
  std::uint64_t remaining_ = 0;
  Call call_ = Call::kAny;
  Failure failure_ = Failure::kAtOnce;
};

}  // namespace ferry::sim
