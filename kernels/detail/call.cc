#include "ferry/kernels/detail/call.h"

#include <algorithm>

#include "ferry/backends/native/host.h"
#include "ferry/framework/capturing.h"
#include "ferry/tensor/detail/elements.h"

namespace ferry::detail::portable {
namespace {

[[noreturn, gnu::cold]] void refuse(const Site& site, ErrorCode code, const std::string& why) {
  throw Error(code, describe(site) + ": " + why);
}

std::string parameter_name(const Site& site, std::size_t p) {
  return "parameter '" + program_of(site).usages[p].name + "'";
}

[[noreturn, gnu::cold]] void refuse_shape(const Site& site, std::size_t p,
                                          const HandleBase& given) {
  const Parameter& wanted = site.parameters[p];
  refuse(site, ErrorCode::kInvalidShape,
         parameter_name(site, p) +
             (is_view(wanted.role) ? " has rank " + std::to_string(wanted.type.rank)
                                   : " is a result of one element") +
             ", and its argument has shape " + to_string(given.shape()));
}

std::string list_of(std::span<const std::int64_t> numbers) {
  std::string text;
  for (const std::int64_t number : numbers)
    text += (text.empty() ? "" : ", ") + std::to_string(number);
  return text;
}

[[gnu::cold]] void fall_back(const Where& where, Call& call, const std::string& why) {
  const Stream stream = where.stream();
  check_usable(stream);  // A stream that has failed, or is being captured, is not worked around.
  const CallScope scope(stream);
  const Device cpu = host();
  const Where there = cpu;
  run_on_host(Place(there), call, false);
  trace_note("kernel '" + std::string(call.site.definition.name) + "' fell back from " +
             stream.device().name() + " to the host: " + why);
}

}  // namespace

Call::Call(const Indices& range, const Site& its_site, const void* const* its_arguments)
    : site(its_site), program(program_of(site)), arguments(its_arguments), box(range.box_) {
  if (std::cmp_not_equal(range.rank_, site.axes)) [[unlikely]] {
    refuse(site, ErrorCode::kInvalidShape,
           "its indices are " + std::string(site.definition.result) + ", and the range has rank " +
               std::to_string(range.rank_));
  }
  bool overflows = false;
  bool is_empty = false;
  for (int axis = 0; axis < site.axes; ++axis) {
    std::int64_t extent = 0;
    if (box.end[axis] < box.begin[axis]) [[unlikely]] {
      refuse(site, ErrorCode::kInvalidShape,
             "axis " + std::to_string(axis) + " of the range ends at " +
                 std::to_string(box.end[axis]) + ", before its start at " +
                 std::to_string(box.begin[axis]));
    }
    overflows |= __builtin_sub_overflow(box.end[axis], box.begin[axis], &extent);
    overflows |= __builtin_mul_overflow(count, extent, &count);
    is_empty |= extent == 0;
  }
  // The loops count a little past the end of the range, which must not overflow.
  if (!is_empty && (overflows || count > std::int64_t{1} << 62)) [[unlikely]]
    refuse(site, ErrorCode::kInvalidShape, "the range has more than 2^62 points");
  for (std::size_t p = 0; p < size(); ++p) {
    const auto& [role, type] = parameter(p);
    handles[p] = nullptr;
    if (role == Role::kValue) continue;
    const auto& given = *static_cast<const HandleBase*>(arguments[p]);
    if (is_view(role) ? std::cmp_not_equal(given.shape().rank(), type.rank) : given.size() != 1)
      refuse_shape(site, p, given);
    if (count != 0 || is_result(role)) handles[p] = &given;
  }
}

bool Call::can_copy(std::size_t p) const {
  if (!program.usages[p].accumulates || !handle(p) || !handle(p)->is_dense()) return false;
  for (std::size_t q = 0; q < size(); ++q) {
    if (clash(p, q)) return false;
  }
  return handle(p)->size() != 0;
}

bool Call::may_alias() const {
  // Two views of numbers that are both indexed as `x(i, j)` may overlap: the compiler keeps such
  // accesses in order.
  const auto is_plain = [&](std::size_t p) {
    return program.usages[p].follows_range && !parameter(p).type.record;
  };
  for (std::size_t p = 0; p < size(); ++p) {
    if (parameter(p).type.writes && !program.usages[p].has_one_place) return true;
    for (std::size_t q = 0; q < p; ++q) {
      if (clash(p, q) && !(is_plain(p) && is_plain(q))) return true;
    }
  }
  return false;
}

void Call::join_axes() {
  if (site.axes == 1 || !program.is_pointwise || count == 0) return;
  const std::span ends(box.end, site.axes);
  if (std::ranges::count(box.begin, 0) != kMostRangeAxes) return;
  for (std::size_t p = 0; p < size(); ++p) {
    if (program.usages[p].follows_range &&
        (!handle(p)->is_dense() || !std::ranges::equal(handle(p)->shape().extents(), ends)))
      return;
  }
  std::ranges::fill(ends, 1);
  ends.back() = count;
  is_joined = true;
}

std::string describe(const Site& site) {
  const Definition& kernel = site.definition;
  return "kernel '" + std::string(kernel.name) + "' (" + kernel.file + ':' +
         std::to_string(kernel.line) + ')';
}

void refuse_index(const Bound& view, const std::int64_t* index) {
  const Site& site = *view.site;
  const auto rank = static_cast<std::size_t>(site.parameters[view.parameter].type.rank);
  refuse(site, ErrorCode::kInvalidArgument,
         "index (" + list_of({index, rank}) + ") is outside " +
             parameter_name(site, view.parameter) + ", whose shape is [" +
             list_of({view.extents, rank}) + ']');
}

void refuse_axis(const Bound& view, int axis) {
  refuse(*view.site, ErrorCode::kInvalidArgument,
         parameter_name(*view.site, view.parameter) + " has no axis " + std::to_string(axis));
}

void refuse_value(const Site& site, std::size_t parameter) {
  refuse(site, ErrorCode::kInvalidArgument,
         "the argument of " + parameter_name(site, parameter) + " does not fit in " +
             to_string(site.parameters[parameter].type.dtype));
}

void run(const Where& where, const Indices& range, const Site& site, const void* const* arguments) {
  Call call(range, site, arguments);
  const Place place(where);
  place.timeline.check();
  if (call.count == 0 && !call.program.reduces) return;
  const std::string_view backend = place.device.hardware().backend;
  if (backend == "sim") return run_on_host(place, call, true);
  call.join_axes();
  if (place.device.is_host()) return run_on_host(place, call, false);
  if (backend != "cuda" && backend != "opencl")
    return fall_back(where, call, "its backend runs no portable kernels");
  try {
    run_on_device(place, call);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) throw;
    fall_back(where, call, error.what());
  }
}

}  // namespace ferry::detail::portable
