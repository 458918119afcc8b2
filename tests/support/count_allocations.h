// Counts, and on request fails, this thread's calls to `operator new`.
#pragma once

#include <cstdint>

namespace ferry::testing {

std::uint64_t allocations() noexcept;
/// The bytes that all threads hold.
std::int64_t live_heap_bytes() noexcept;
/// Makes this thread's `n`th allocation from now throw `std::bad_alloc`, or none if `n` is 0.
/// Returns how many allocations were left until the previous request would have fired.
std::uint64_t fail_allocation(std::uint64_t n) noexcept;

}  // namespace ferry::testing
