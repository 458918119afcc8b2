// Loading the kernels with which Ferry copies. They are PTX, so the driver alone can compile them.
#pragma once

#include <functional>
#include <string>

#include "ferry/backends/cuda/detail/context_state.h"

namespace ferry::cuda::detail {

/// The kernel `name` in the text that `ptx` returns, loaded once and kept in `cache`. Null if the
/// driver refuses it, or if it is not loaded yet and a gate is closed, which loading would wait
/// for.
CUfunc_st* own_kernel(ContextState& context, LazyHandle& cache, const char* name,
                      const std::function<std::string()>& ptx);

}  // namespace ferry::cuda::detail
