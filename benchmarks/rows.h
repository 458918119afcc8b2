// The groups of rows.
#pragma once

#include "benchmarks/table.h"
#include "ferry/ferry.h"

namespace compare {

/// What an access to current data costs.
void acquire_rows(Table& table, const ferry::Device& device);
/// What Ferry's bookkeeping adds to a launch and an allocation.
void overhead_rows(Table& table, const ferry::Device& device);
/// The first kernel of a process, and launches from several threads.
void guest_rows(Table& table, const ferry::Device& device);
/// Runs in the child process that `guest_rows` starts. Prints the seconds until a first kernel has
/// run.
int time_first_kernel(const ferry::Device& device);
void opencl_rows(Table& table, const ferry::Device& device);
void transfer_rows(Table& table, const ferry::Device& device);
/// Transfers of columns, strips, tiles and faces.
void box_rows(Table& table, const ferry::Device& device);
/// Budgets, and bookkeeping that is large.
void scale_rows(Table& table, const ferry::Device& device);
/// Updating more data than the budget holds, with no `prefetch`.
void update_rows(Table& table, const ferry::Device& device);
/// Sweeps over a mapped file of twice the budget.
void checkpoint_rows(Table& table, const ferry::Device& device);
/// Portable kernels against hand-written CUDA, OpenCL and OpenMP. The last runs for any `device`.
void portable_kernel_rows(Table& table, const ferry::Device& device);
/// What a small `parallel_for` costs the host.
void portable_launch_rows(Table& table, const ferry::Device& device);
void ops_rows(Table& table, const ferry::Device& device);
/// ResNet-18 beside PyTorch, on a CUDA `device` and on the host.
void resnet_rows(Table& table, const ferry::Device& device);
/// Graphs of small kernels, beside bare CUDA graphs.
void graph_rows(Table& table, const ferry::Device& device);
/// A token of GPT-2, and of a Llama that fits the card or the budget.
void language_rows(Table& table, const ferry::Device& device);
/// A tiny formula, and one that does not fit the budget.
void formula_rows(Table& table, const ferry::Device& device);
/// A product of matrices that do not fit the budget.
void gemm_rows(Table& table, const ferry::Device& device);
void kmeans_rows(Table& table, const ferry::Device& device);
/// A step of the heat example, cut into blocks.
void heat_rows(Table& table, const ferry::Device& device);

}  // namespace compare
