#include "tests/support/count_allocations.h"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <utility>

namespace {

thread_local std::uint64_t count = 0;
thread_local std::uint64_t until_failure = 0;
std::atomic<std::int64_t> live{0};

}  // namespace

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++count;
  const bool fails = until_failure == 1;
  if (until_failure != 0) --until_failure;
  if (fails) return nullptr;
  void* memory = std::malloc(size == 0 ? 1 : size);
  live.fetch_add(static_cast<std::int64_t>(malloc_usable_size(memory)), std::memory_order_relaxed);
  return memory;
}

void* operator new(std::size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (!memory) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  live.fetch_sub(static_cast<std::int64_t>(malloc_usable_size(memory)), std::memory_order_relaxed);
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

namespace ferry::testing {

std::uint64_t allocations() noexcept { return count; }

std::int64_t live_heap_bytes() noexcept { return live; }

std::uint64_t fail_allocation(std::uint64_t n) noexcept { return std::exchange(until_failure, n); }

}  // namespace ferry::testing
