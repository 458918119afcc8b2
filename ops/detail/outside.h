// Offering work to the implementations that programs and plug-ins have added.
#pragma once

#include <algorithm>

#include "ferry/ops/detail/implementations.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/task.h"

namespace ferry::ops::detail {

/// Gives one of primitives.h to the added implementations of the stream's backend, or to those of
/// the host if that is where the work would go. Returns whether one took it.
template <class Operation>
bool offer_outside(const Stream& stream, const Operation& operation) {
  Implementations& list = implementations<Operation>();
  if (try_run_added(list, stream, &operation)) return true;
  if (runs_tasks(stream.device()) || !try_run_added(list, host(), &operation)) return false;
  note_fallback(Operation::kName, stream.device());
  return true;
}

/// Whether an implementation of `Operation` has been added that could take these tensors: they are
/// dense, and all float32 or all float64.
template <class Operation>
bool is_for_outside(std::initializer_list<const AnyView*> views) {
  if (!has_added(implementations<Operation>())) return false;
  const DType dtype = (*views.begin())->dtype();
  return (dtype == DType::kFloat32 || dtype == DType::kFloat64) &&
         std::ranges::all_of(
             views, [&](const AnyView* x) { return x->is_dense() && x->dtype() == dtype; });
}

/// Whether `offer_outside` could take any job from this thread.
bool may_offer_jobs();

/// Offers a checked job as `Map` or `Reduce`, if `Formula` can express it. For a backend that runs
/// no tasks, a job with more to it is taken apart into several that can be offered.
bool offer_outside(const Stream& stream, const Job& job);

/// While an `OwnScope` exists, this thread's jobs are not offered to added implementations.
/// Otherwise an added implementation that passes its work on to Ferry's own would be called again
/// for that work.
class OwnScope {
 public:
  OwnScope() noexcept;
  ~OwnScope();
  OwnScope(const OwnScope&) = delete;
  OwnScope& operator=(const OwnScope&) = delete;
};

/// Adds Ferry's own implementation of a primitive for every backend that runs tasks. Operations
/// do not go through it, but a program may give the primitive to `run`.
template <class Operation>
void implement_with_jobs(void (*function)(const Stream&, const Operation&)) {
  for (const char* backend : {"native", "sim", "cuda", "opencl"}) {
    add_own(implementations<Operation>(), backend,
            [function](const Stream& stream, const void* op) {
              const OwnScope scope;
              function(stream, *static_cast<const Operation*>(op));
              return true;
            });
  }
}

}  // namespace ferry::ops::detail
