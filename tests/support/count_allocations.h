// Counts, and on request fails, this thread's calls to `operator new`.
#pragma once

#include <cstdint>

namespace ferry::testing {

std::uint64_t allocations() noexcept;
/// The bytes that all threads hold.
std::int64_t live_heap_bytes() noexcept;
/// Makes the `n`th from now throw `std::bad_alloc`. Zero withdraws that. Returns how many were
/// left of the last request.
std::uint64_t fail_allocation(std::uint64_t n) noexcept;

}  // namespace ferry::testing
