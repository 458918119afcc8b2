// The rows of `compare_mpi`. Every rank runs each of them.
#pragma once

#include <functional>

#include "benchmarks/table.h"
#include "ferry/mpi/mpi.h"

namespace compare {

/// The ranks start `count` calls together, and then call `finish`. A sample is the slowest rank's
/// time for each call.
Sampler on_all_ranks(int count, std::function<void()> operation, std::function<void()> finish = {});

/// Of the two, the one that is quicker in a short trial.
Sampler quicker(const Sampler& one, const Sampler& other);

/// Each cell's first value, the same on both sides of a row.
inline float first_heat(std::int64_t i, std::int64_t j) {
  return static_cast<float>(1 + (i * 31 + j * 17) % 101);
}

/// Filled with `first_heat`, in these blocks.
ferry::mpi::Tensor<float> heated(const ferry::mpi::Communicator& ranks,
                                 const ferry::mpi::Layout& blocks);

/// Throws unless this rank's `view` equals `expected(i, j)` everywhere.
void require_equal(const ferry::TensorView<float>& view,
                   const std::function<float(std::int64_t, std::int64_t)>& expected);

void host_heat_rows(Table& table, const ferry::mpi::Communicator& ranks);
void card_heat_rows(Table& table, const ferry::mpi::Communicator& ranks,
                    const ferry::Device& device);
void transpose_rows(Table& table, const ferry::mpi::Communicator& ranks);
void bookkeeping_rows(Table& table);

}  // namespace compare
