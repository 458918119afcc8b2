// One thread of the soak: random calls on its own tensors and on shared ones.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <random>
#include <vector>

#include "ferry/ferry.h"

namespace ferry::soak {

using Clock = std::chrono::steady_clock;
using Floats = SharedTensor<float>;

/// The elements of a tensor. Temporaries have up to twice as many.
inline constexpr std::int64_t kElements = 16 << 10;
inline constexpr int kTensorsOfAWorker = 2;

struct Shared {
  std::vector<Device> devices;  // The host is the first.
  /// Within each tensor, all elements are equal.
  std::vector<Floats> tensors;
  std::atomic<std::int64_t> steps{0};
  std::atomic<std::int64_t> faults{0};
  /// Counts of `kOutOfMemory`. The host may refuse, because it can be full of tensors that have
  /// nowhere else to go. A device should not, because it can wait for guards and then evict.
  std::atomic<std::int64_t> host_refusals{0};
  std::atomic<std::int64_t> device_refusals{0};
};

class Worker {
 public:
  Worker(Shared& shared, unsigned seed);

  /// Throws if a value is wrong, or an error is neither a planted fault nor a lack of room.
  void step();

 private:
  struct Own {
    Floats tensor{{kElements}};
    std::optional<float> value = std::nullopt;  // Empty if a fault may have taken it.
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }
  Stream stream();
  void use_own(Own& own);
  void use_shared(const Floats& tensor);
  void use_temporaries();

  Shared& shared_;
  std::mt19937 random_;
  std::vector<Own> own_;
  std::vector<std::optional<Stream>> streams_;  // One for each device.
};

}  // namespace ferry::soak
