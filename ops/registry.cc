#include "ferry/ops/registry.h"

#include <atomic>
#include <map>
#include <mutex>

#include "ferry/ferry.h"

namespace ferry::ops::detail {

/// A list that only grows, at the front, so that running an operation takes no lock.
class Implementations {
 public:
  struct Entry {
    std::string backend;
    Erased function;
    std::uint64_t number;
    const Entry* next;
  };

  std::string name;
  std::atomic<const Entry*> first{nullptr};
};

Implementations& implementations_of(const char* operation) {
  static std::mutex& mutex = *new std::mutex;
  static auto& all = *new std::map<std::string, Implementations>;
  const std::lock_guard lock(mutex);
  const auto [entry, added] = all.try_emplace(operation);
  if (added) entry->second.name = operation;
  return entry->second;
}

void add(Implementations& list, std::string backend, Erased function) {
  static std::atomic<std::uint64_t> added{0};
  auto* const entry =
      new Implementations::Entry{std::move(backend), std::move(function), ++added, list.first};
  while (!list.first.compare_exchange_weak(entry->next, entry)) {
  }
}

std::uint64_t last_added(const Implementations& list, const std::string& backend) {
  for (const Implementations::Entry* entry = list.first; entry; entry = entry->next) {
    if (entry->backend == backend) return entry->number;
  }
  return 0;
}

bool try_run(Implementations& list, const Stream& stream, const void* arguments) {
  const Device device = stream.device();
  for (const Implementations::Entry* entry = list.first; entry; entry = entry->next) {
    if (entry->backend == device.hardware().backend && entry->function(stream, arguments))
      return true;
  }
  return false;
}

void run_on_host(Implementations& list, const Stream& stream, const void* arguments) {
  const Device device = stream.device();
  if (device.is_host() || !try_run(list, host(), arguments)) {
    throw Error(ErrorCode::kUnsupported, list.name +
                                             " has no implementation for these arguments on " +
                                             device.name() + " or the host");
  }
  trace_note(list.name + " fell back from " + device.name() + " to the host");
}

}  // namespace ferry::ops::detail
