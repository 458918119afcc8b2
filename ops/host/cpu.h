// What the host's operations share: the best inner loops, threads, and registration.
#pragma once

#include <functional>

#include "ferry/ferry.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/host/convolve.h"
#include "ferry/ops/host/kernels.h"
#include "ferry/ops/host/loops.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::cpu {

/// The best that this CPU runs, or that FERRY_CPU names: "baseline", "avx2" or "avx512".
const Build& build();
const Loops& loops();
const Convolve& convolve_loops();
/// Whether matrix_unit.h can be used. It cannot if FERRY_CPU is set.
bool has_amx();

template <class T>
const Kernels<T>& kernels() {
  if constexpr (std::is_same_v<T, float>) {
    return build().floats;
  } else {
    return build().doubles;
  }
}

/// Among how many threads to share about this many simple operations.
std::int64_t threads_for(double operations);

/// Calls `work(part, begin, end)` for `parts` equal shares of [0, count), side by side.
void share(std::int64_t count, std::int64_t parts,
           const std::function<void(std::int64_t, std::int64_t, std::int64_t)>& work);

/// The addresses of a host function's operands.
using Data = std::span<void* const>;

/// For the backends whose streams run host code. `function(T(), stream, operation)` gets the type
/// that `dtype(operation)` names.
template <class Operation, class Known = detail::Reals, class Type, class Function>
void implement_on_host(Type dtype, Function function) {
  for (const char* backend : {"native", "sim"}) {
    implement<Operation>(backend, [=](const Stream& stream, const Operation& operation) {
      build();  // So that a bad FERRY_CPU is the caller's error, not the stream's.
      Known::dispatch(dtype(operation), [&](auto type) { function(type, stream, operation); });
      return true;
    });
  }
}

}  // namespace ferry::ops::cpu
