// The groups of rows.
#pragma once

#include "benchmarks/table.h"
#include "ferry/ferry.h"

namespace compare {

/// What Ferry's bookkeeping adds to an access, a launch and an allocation.
void overhead_rows(Table& table, const ferry::Device& device);
void kmeans_rows(Table& table, const ferry::Device& device);

}  // namespace compare
