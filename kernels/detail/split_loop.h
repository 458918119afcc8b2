// Lets several threads of a GPU share a body's loop along a row.
//
// In `for (int k = starts(i); k < starts(i + 1); ++k) sum += values(k) * x(columns(k));` a thread
// reads neighbouring elements, and its neighbours read far away, which is the slowest way to use a
// GPU's memory. So a group of threads, its lanes, all run the body for one point. Each takes every
// n-th pass of the loop, they add up their sums, and the first lane goes on alone.
//
// That is sound if the loop only adds to floating-point variables, and nothing before it writes.
#pragma once

#include <vector>

#include "ferry/kernels/detail/program.h"

namespace ferry::detail::portable {

/// The parameters whose last index is the variable of such a loop. Empty if there is no such loop.
std::vector<std::size_t> find_views_along_loop(const Program& program);

/// Rewrites `body`, the program's own with any line numbers, to use the variable `ferry_lane`. Each
/// lane runs `passes` passes of the loop at a time, with no branch between, so that their loads
/// overlap.
void split_loop(const Program& program, Tokens& body, int lanes, int passes);

}  // namespace ferry::detail::portable
