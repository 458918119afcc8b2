#include "ferry/ops/registry.h"

#include <atomic>
#include <map>
#include <mutex>

#include "ferry/ferry.h"
#include "ferry/framework/capturing.h"
#include "ferry/ops/detail/implementations.h"

namespace ferry::ops::detail {

/// A list that only grows, at the front, so that running an operation takes no lock.
class Implementations {
 public:
  struct Entry {
    std::string backend;
    Erased function;
    std::uint64_t number;
    bool is_own;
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

namespace {

void add_entry(Implementations& list, std::string backend, Erased function, bool is_own) {
  static std::atomic<std::uint64_t> added{0};
  auto* const entry = new Implementations::Entry{std::move(backend), std::move(function), ++added,
                                                 is_own, list.first};
  while (!list.first.compare_exchange_weak(entry->next, entry)) {
  }
}

bool try_entries(Implementations& list, const Stream& stream, const void* arguments,
                 bool tries_own) {
  const Device device = stream.device();
  const ferry::detail::CallScope scope(stream);
  for (const Implementations::Entry* entry = list.first; entry; entry = entry->next) {
    if ((tries_own || !entry->is_own) && entry->backend == device.hardware().backend &&
        entry->function(stream, arguments))
      return true;
  }
  return false;
}

}  // namespace

void add(Implementations& list, std::string backend, Erased function) {
  add_entry(list, std::move(backend), std::move(function), false);
}

void add_own(Implementations& list, std::string backend, Erased function) {
  add_entry(list, std::move(backend), std::move(function), true);
}

bool has_added(const Implementations& list) noexcept {
  // Ferry's own come before any program's constructors run, and so are last in the list.
  const Implementations::Entry* const first = list.first;
  return first && !first->is_own;
}

bool try_run_added(Implementations& list, const Stream& stream, const void* arguments) {
  return try_entries(list, stream, arguments, false);
}

void note_fallback(const std::string& operation, const Device& device) {
  trace_note(operation + " fell back from " + device.name() + " to the host");
}

std::uint64_t last_added(const Implementations& list, const std::string& backend) {
  for (const Implementations::Entry* entry = list.first; entry; entry = entry->next) {
    if (entry->backend == backend) return entry->number;
  }
  return 0;
}

bool try_run(Implementations& list, const Stream& stream, const void* arguments) {
  return try_entries(list, stream, arguments, true);
}

void run_on_host(Implementations& list, const Stream& stream, const void* arguments) {
  const Device device = stream.device();
  const ferry::detail::CallScope scope(stream);
  if (device.is_host() || !try_run(list, host(), arguments)) {
    throw Error(ErrorCode::kUnsupported, list.name +
                                             " has no implementation for these arguments on " +
                                             device.name() + " or the host");
  }
  note_fallback(list.name, device);
}

}  // namespace ferry::ops::detail
