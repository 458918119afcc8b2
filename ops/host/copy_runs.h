// The host's shortcut for a task that only moves contiguous runs of elements, as a copy of a block
// or an embedding does. Tiles would cost a second copy, and for a narrow type two conversions.
#pragma once

#include "ferry/ops/host/work.h"

namespace ferry::ops::cpu {

/// The input that the program copies or gathers from. Null if the program does anything else, or if
/// the runs are not contiguous in both that input and the output.
const detail::Value* copied_in_runs(const Work& work);

/// Copies the elements of tiles [`begin`, `end`) straight from `source` to the output.
void copy_runs(const Work& work, Data data, const detail::Value& source, std::int64_t begin,
               std::int64_t end);

}  // namespace ferry::ops::cpu
