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

/// Runs `action` once no gate is closed, and keeps gates from closing meanwhile. Use it for driver
/// calls that free memory or load a module. Those wait for every stream and keep other threads from
/// enqueuing, which could deadlock while a gate is closed.
void run_ungated(const std::function<void()>& action);

/// The same, but does nothing if a gate is closed.
void try_ungated(const std::function<void()>& action);

/// The same without waiting: if a gate is closed, `release` runs when the last one opens.
void release_when_ungated(const std::function<void()>& release) noexcept;

/// For destructors: if even the closure cannot be allocated, releases at once.
template <class Release>
void release_soon(const Release& release) noexcept {
  try {
    release_when_ungated(release);
  } catch (const std::bad_alloc&) {
    release();
  }
}

/// Waits for the releases that were put off. Returns whether there were any.
bool finish_releases() noexcept;

}  // namespace ferry::cuda::detail
