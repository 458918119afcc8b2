// Simulated devices and their faults.
#include "ferry/backends/sim/sim.h"

#include "bindings.h"

namespace ferry::python {
namespace {

sim::Call call_of(const std::string& name) {
  // In the order of the enumerators.
  constexpr std::array kNames{"any",     "allocate", "copy", "create_stream",
                              "enqueue", "record",   "wait"};
  const auto* const found = std::ranges::find(kNames, name);
  if (found != kNames.end()) return static_cast<sim::Call>(found - kNames.begin());
  std::string all;
  for (const char* known : kNames) all += (all.empty() ? "" : ", ") + std::string(known);
  throw Error(ErrorCode::kInvalidArgument, "'" + name + "' is not one of sim's calls: " + all);
}

sim::Failure failure_of(const std::string& name) {
  if (name == "at_once") return sim::Failure::kAtOnce;
  if (name == "later") return sim::Failure::kLater;
  throw Error(ErrorCode::kInvalidArgument, "a failure is 'at_once' or 'later', not '" + name + "'");
}

Device new_device(std::uint64_t seed, double max_delay, const Size& memory_bytes, bool pins,
                  bool pitched) {
  constexpr double kLongestDelay = 3600;
  if (!(max_delay >= 0 && max_delay <= kLongestDelay))
    throw Error(ErrorCode::kInvalidArgument, "max_delay is in seconds, from 0 to 3600");
  const auto delay =
      std::chrono::round<std::chrono::microseconds>(std::chrono::duration<double>(max_delay));
  return sim::new_device({seed, delay, bytes_of(memory_bytes), pins, pitched});
}

}  // namespace

void bind_sim(nb::module_& module) {
  module.def(
      "new_device", new_device, nb::kw_only(), "seed"_a = 1, "max_delay"_a = 200e-6,
      "memory_bytes"_a = "16G", "pins"_a = false, "pitched"_a = true,
      "A new simulated device, whose faults and counters nothing else shares.\n\n"
      "Each piece of its work starts after a random delay of up to `max_delay` seconds, drawn from "
      "`seed`. An allocation beyond `memory_bytes` fails. With `pins`, it asks for pinned host "
      "memory as a GPU does. Without `pitched`, a view is copied row by row.\n\n"
      "Raises `InvalidArgumentError` unless `max_delay` is from 0 to 3600 and `memory_bytes` is a "
      "size.");
  module.def(
      "fail_nth",
      [](DeviceLike device, std::uint64_t n, const std::string& call, const std::string& failure) {
        sim::fail_nth(device_of(device), n, call_of(call), failure_of(failure));
      },
      "device"_a, "n"_a, "call"_a = "any", "failure"_a = "at_once",
      "Makes the `n`th backend call of the kind `call` fail, once, counting from 1 and from now. "
      "`calls` lists the kinds. It replaces an earlier request, and an `n` of 0 withdraws it.\n\n"
      "If `failure` is `'at_once'`, the call itself fails: an allocation with `OutOfMemoryError`, "
      "and any other with `DeviceError`. If it is `'later'`, the call returns, and its stream "
      "fails on reaching it.");
  module.def(
      "calls",
      [](DeviceLike device, const std::string& call) {
        return sim::calls(device_of(device), call_of(call));
      },
      "device"_a, "call"_a = "any",
      "How many backend calls of a kind the device has had: `'any'`, `'allocate'`, `'copy'`, "
      "`'create_stream'`, `'enqueue'`, `'record'` or `'wait'`.");
}

}  // namespace ferry::python
