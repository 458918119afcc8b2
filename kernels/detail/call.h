// One call of `parallel_for` or `parallel_reduce`, checked and ready for any device.
//
// The path of a call: `run` in call.cc checks the arguments, and finds the kernel's `Program`,
// which holds what was learnt from its text. For the host and `sim`, on_host.cc then runs the loops
// that the user's compiler built. For CUDA and OpenCL, on_device.cc makes a `Plan`, which chooses a
// `Variant`; source.h writes that variant's source, and compiled.h caches the result.
//
// In this folder, `p` and `q` are positions in the kernel's list of parameters. A point is one
// combination of indices in the range. To fold is to combine values by a sum, minimum or maximum.
#pragma once

#include <boost/container/small_vector.hpp>
#include <string>

#include "ferry/framework/error.h"
#include "ferry/kernels/detail/program.h"
#include "ferry/kernels/parallel.h"

namespace ferry::detail::portable {

template <class T>
using PerParameter = boost::container::small_vector<T, 16>;

struct Call {
  /// Throws for a range or a tensor that does not suit the kernel.
  Call(const Indices& range, const Site& its_site, const void* const* its_arguments);

  std::size_t size() const { return site.parameters.size(); }
  const Parameter& parameter(std::size_t p) const { return site.parameters[p]; }
  /// The tensor or view passed for parameter `p`. Null for a `Value`, and also for a view if the
  /// range is empty, since the view is then not acquired.
  const HandleBase* handle(std::size_t p) const { return handles[p]; }
  Operand operand(std::size_t p) const {
    const Role role = parameter(p).role;
    return {handle(p), role == Role::kIn      ? Mode::kRead
                       : role == Role::kInOut ? Mode::kReadWrite
                                              : Mode::kWriteOnly};
  }
  /// Whether the two arguments share elements, and one of them is written.
  bool clash(std::size_t p, std::size_t q) const {
    return p != q && handle(p) && handle(q) &&
           (parameter(p).role != Role::kIn || parameter(q).role != Role::kIn) &&
           handle(p)->overlaps(*handle(q));
  }
  /// Whether each thread or block can update a private copy of view `p` in this call; see
  /// `Usage::accumulates`.
  bool can_copy(std::size_t p) const;

  /// Whether one point may write an element and also reach it through another view or subscript.
  /// Such a call must use the strided loop: the contiguous loop tells GCC that points are
  /// independent, and GCC would then reorder those two accesses too.
  bool may_alias() const;

  /// Turns a range such as {100, 3} into {1, 300}, if all the views are dense and the body cannot
  /// tell the difference. Vector instructions and blocks of threads need long rows. The last index
  /// then runs past the end of its axis, into the following rows.
  void join_axes();

  const Site& site;
  Program& program;
  const void* const* arguments;
  Box box;
  std::int64_t count = 1;  // Of points.
  bool is_joined = false;
  const HandleBase* handles[kMostParameters];
};

/// Such as "kernel 'scale' (scale.cc:12)".
std::string describe(const Site& site);

/// Runs the call in the loops that the user's compiler built. `checked` selects the loop that
/// checks every index, for a simulated device.
void run_on_host(const Place& place, const Call& call, bool checked);

/// Throws `kUnsupported`, having done nothing, if the device cannot run this kernel.
void run_on_device(const Place& place, const Call& call);

}  // namespace ferry::detail::portable
