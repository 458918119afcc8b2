// Holding a CUDA stream until the host lets it go, and freeing safely meanwhile.
//
// A gate is a wait for a value in pinned host memory. A host callback would do the same, but all
// callbacks share one driver thread, so one that blocks can deadlock another stream's.
#pragma once

#include <functional>
#include <memory>

#include "ferry/backends/cuda/detail/context_state.h"

namespace ferry::cuda::detail {

/// The stream's later work waits until the result is destroyed.
std::shared_ptr<void> close_gate(ContextState& context, CUstream_st* stream);

bool any_gate_closed() noexcept;

/// The driver's calls that free wait for every stream, and keep other threads from enqueuing while
/// they do. Behind a gate that could last for ever, so `release` is put off while any is closed.
void release_when_ungated(std::function<void()> release) noexcept;

/// Runs what was put off, if no gate is closed or `force` is set. Returns whether there was any.
bool run_postponed_releases(bool force) noexcept;

}  // namespace ferry::cuda::detail
