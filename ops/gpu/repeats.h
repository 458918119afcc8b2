// Repeating the launches of an earlier call that had the same form.
//
// To type a formula, lay out its operands and choose its kernels takes longer than a launch. None
// of that depends on which tensors are used, so each thread remembers the outcome.
#pragma once

#include <functional>
#include <initializer_list>

#include "ferry/ops/detail/layout.h"

namespace ferry::ops::gpu {

struct Variant;

/// Calls `run(stream, job)`, unless the device is CUDA's or OpenCL's and an earlier job's launches
/// suit this one.
void repeat_or_run(const Stream& stream, const detail::Job& job,
                   void (*run)(const Stream&, const detail::Job&));

/// The same for `work` that enqueues jobs and nothing else. They may depend only on the `CallForm`
/// of these arguments.
void repeat_or_run(const char* operation, const Stream& stream,
                   std::initializer_list<const AnyView*> views, std::size_t outputs,
                   std::initializer_list<double> options, const std::function<void()>& work);
/// By reference, since a `std::function` that held a copy of `work` would allocate at every call.
template <class Work>
void repeat_or_run(const char* operation, const Stream& stream,
                   std::initializer_list<const AnyView*> views, std::size_t outputs,
                   std::initializer_list<double> options, const Work& work) {
  repeat_or_run(operation, stream, views, outputs, options, std::function<void()>(std::cref(work)));
}

/// Tells the call that this thread is recording, if any, of a launch. `values` are those of
/// `for_each_argument`, and `partials` is null unless the kernel takes them.
void note_launch(const detail::Task& task, const detail::OpenTask& open, const AnyTensor* partials,
                 const Variant& variant, const Kernel& kernel, const Dim3& grid,
                 std::span<const std::uint64_t> values);

/// Tells the call that this thread is recording, if any, of work that is not a generated kernel,
/// such as a copy. That call is then not remembered.
void note_other_work() noexcept;

}  // namespace ferry::ops::gpu
