// A discrete, asynchronous, fallible device made of host memory, for tests without a GPU.
//
// "sim:0" to "sim:63" are always present. `Access::data` on one is a pointer that functions
// enqueued on the access's stream may use. Each piece of work starts after a random delay, and
// fresh and freed memory holds `kPoison`, so a missing copy or wait gives a wrong answer.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry::sim {

/// Reads as NaN in every floating-point type, and as -1 in the signed integers.
inline constexpr std::byte kPoison{0xFF};

struct Options {
  /// Seeds the delays. For named devices it is the environment variable FERRY_SIM_SEED, if set.
  std::uint64_t seed = 1;
  std::chrono::microseconds max_delay{200};
  /// Allocations beyond this are `kOutOfMemory`.
  std::size_t memory_bytes = std::size_t{16} << 30;
  /// Asks for pinned host memory as a GPU does, so that the core stages and pins.
  bool pins = false;
  /// Offers `IPitchedCopies`. Without it, the core sends a region for each row of a box.
  bool pitched = true;
};

/// A device of your own, whose faults and statistics no other test shares.
FERRY_API Device new_device(const Options& options = {});

/// The backend calls that can be counted and made to fail.
enum class Call { kAny, kAllocate, kCopy, kCreateStream, kEnqueue, kRecord, kWait };

enum class Failure {
  kAtOnce,  // The call throws: `kOutOfMemory` for an allocation, otherwise `kDevice`.
  kLater,   // The call returns, and its stream fails on reaching it. At once if it has no stream.
};

/// Makes the `n`th such call from now fail, once, counting from 1. Replaces an earlier request;
/// zero withdraws it. A copy that fails later leaves poison in its target.
/// This and `calls` throw `kInvalidArgument` if `device` is not simulated.
FERRY_API void fail_nth(const Device& device, std::uint64_t n, Call call = Call::kAny,
                        Failure failure = Failure::kAtOnce);

/// How many such calls the device has had.
FERRY_API std::uint64_t calls(const Device& device, Call call = Call::kAny);

}  // namespace ferry::sim
