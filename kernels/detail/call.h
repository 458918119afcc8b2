// One call of `parallel_for` or `parallel_reduce`, checked and ready for any device.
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
  /// Null for a value, and for a view if the range is empty: that is not acquired.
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
  /// Whether the view can be accumulated in copies; see `Usage::accumulates`.
  bool can_copy(std::size_t p) const;

  /// Whether a point may write an element and also reach it in a way that the compiler cannot
  /// connect with that. Once GCC is told that points are independent, it reorders such accesses
  /// too.
  bool may_alias() const;

  /// Makes the last axis the whole range, where the kernel cannot tell. A long row is what vectors
  /// and blocks of threads need. The last index then runs past the end of its axis.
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

/// `checked` is for a simulated device.
void run_on_host(const Place& place, const Call& call, bool checked);

/// Throws `kUnsupported`, having done nothing, if the device cannot run this kernel.
void run_on_device(const Place& place, const Call& call);

}  // namespace ferry::detail::portable
