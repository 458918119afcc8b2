// A simulated GPU for tests: it has its own memory, runs asynchronously and can be made to fail.
//
// "sim:0" to "sim:63" are always present. On these devices `Access::data` is a host pointer, for
// use by functions enqueued on the access's stream. Each piece of work starts after a random delay,
// and fresh and freed memory holds `kPoison`, so a missing copy or wait gives a wrong answer.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry::sim {

/// The byte that fills fresh and freed memory. It reads as NaN in every floating-point type, and as
/// -1 in the signed integers.
inline constexpr std::byte kPoison{0xFF};

/// The settings of a device from `new_device`.
struct Options {
  /// Seeds the random delays. Devices from `open` take the environment variable `FERRY_SIM_SEED`
  /// instead, if it is set.
  std::uint64_t seed = 1;
  /// The longest delay before a copy or a function starts.
  std::chrono::microseconds max_delay{200};
  /// The size of the device's memory. Allocations beyond it throw `kOutOfMemory`.
  std::size_t memory_bytes = std::size_t{16} << 30;
  /// Whether the device offers `IPinning` as a GPU does, so that Ferry stages and pins host memory
  /// for it.
  bool pins = false;
  /// Whether the device offers `IPitchedCopies`. Without that, a box is copied as a `Region` for
  /// each row.
  bool pitched = true;
};

/// Makes a device whose faults and statistics no other test shares. Blocks and throws as
/// `make_device` does.
FERRY_API Device new_device(const Options& options = {});

/// The backend calls that can be counted and made to fail.
enum class Call {
  kAny,           ///< Any of the calls below.
  kAllocate,      ///< Allocating memory, or committing reserved memory.
  kCopy,          ///< Enqueuing a copy.
  kCreateStream,  ///< Making a stream.
  kEnqueue,       ///< Enqueuing a host function.
  kRecord,        ///< Recording an event.
  kWait,          ///< Making a stream wait for an event.
};

/// When a call that `fail_nth` has chosen fails.
enum class Failure {
  kAtOnce,  ///< The call throws: `kOutOfMemory` for an allocation, otherwise `kDevice`.
  /// The call returns, and its stream fails on reaching it. An allocation or a stream's creation
  /// has no stream to fail, so it still throws at once.
  kLater,
};

/// Makes the `n`th call of the kind `call` from now fail, once, counting from 1. This replaces an
/// earlier request, and an `n` of zero withdraws it. A copy that fails with `Failure::kLater`
/// leaves `kPoison` in its target.
///
/// Throws `kInvalidArgument` if `device` is not simulated. Does not block.
FERRY_API void fail_nth(const Device& device, std::uint64_t n, Call call = Call::kAny,
                        Failure failure = Failure::kAtOnce);

/// How many calls of the kind `call` the device has had. Throws `kInvalidArgument` if `device` is
/// not simulated. Does not block.
FERRY_API std::uint64_t calls(const Device& device, Call call = Call::kAny);

}  // namespace ferry::sim
