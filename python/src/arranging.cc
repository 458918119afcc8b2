// The operations that work along one axis.
#include "bindings.h"
#include "call.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/indexing.h"

namespace ferry::python {
namespace {

std::vector<std::int64_t> extents_of(const AnyView& x) {
  return {x.shape().extents().begin(), x.shape().extents().end()};
}

Result gather(Value from, int axis, Value given_indices, const Integers& shape, Out out,
              Place stream) {
  Call call("take", out, stream);
  const AnyView& x = call.input(from);
  const AnyView& indices = call.input(given_indices);
  const AnyView& y = call.result(x.dtype(), shape_of(shape));
  return call.run([&](const Stream& on) {
    const ops::Expr taken = ops::gather(x, axis, indices);
    // A device needs room for the whole axis, and the host takes over if it has none. That cannot
    // be done in a capture, which would miss the host's work.
    if (detail::is_captured(on)) return ops::assign(on, y, taken);
    if (!ops::detail::finds_room([&] { ops::assign(on, y, taken); })) ops::assign(host(), y, taken);
  });
}

void scatter_add(Value from, int axis, Value given_indices, Out out, Place stream) {
  Call call("scatter_add", Out(nb::none()), stream);
  const AnyView& values = call.input(from);
  const AnyView& indices = call.input(given_indices);
  const AnyView& sums = call.updated(out);
  call.run([&](const Stream& on) { ops::scatter_add(on, values, axis, indices, sums); });
}

Result running_sum(Value from, int axis, DTypeLike dtype, Out out, Place stream) {
  Call call("cumulative_sum", out, stream);
  const AnyView& x = call.input(from);
  const AnyView& y = call.result(dtype_from(dtype), x.shape());
  return call.run([&](const Stream& on) { ops::cumulative_sum(on, x, axis, y); });
}

Result concat(const nb::typed<nb::iterable, Value>& arrays, std::int64_t given_axis, Out out,
              Place stream) {
  Call call("concat", out, stream);
  std::vector<AnyView> parts;
  for (const nb::handle array : in_python([&] { return nb::list(arrays); })) {
    parts.push_back(call.input(array));
    require_number("concat", parts.back().dtype());
  }
  if (parts.empty()) throw Error(ErrorCode::kInvalidShape, "concat needs at least one tensor");
  const std::size_t axis = axis_of("concat", given_axis, parts[0].shape());
  DType type = parts[0].dtype();
  std::vector<std::int64_t> extents = extents_of(parts[0]);
  for (const AnyView& part : std::span(parts).subspan(1)) {
    type = promote(type, part.dtype());
    extents[axis] += part.shape()[axis_of("concat", given_axis, part.shape())];
  }
  const AnyView& y = call.result(type, Shape(extents));
  return call.run(
      [&](const Stream& on) { ops::concatenate(on, parts, static_cast<int>(axis), y); });
}

Result pad(Value from, const std::vector<std::int64_t>& before, const Integers& shape, Value filler,
           Out out, Place stream) {
  Call call("pad", out, stream);
  const AnyView& x = call.input(from);
  const Operand& value = call.operand(filler);
  const AnyView& y = call.result(x.dtype(), shape_of(shape));
  return call.run(
      [&](const Stream& on) { ops::pad(on, x, before, y, value.stored_as(y.dtype())); });
}

std::size_t checked_axis(const std::string& operation, std::int64_t axis, const Integers& shape) {
  return axis_of(operation.c_str(), axis, shape_of(shape));
}

std::vector<std::size_t> checked_axes(const std::string& operation, const Axes& axes,
                                      const Integers& shape) {
  const Small<bool, 6> is_chosen = chosen_axes(operation.c_str(), axes, shape_of(shape));
  std::vector<std::size_t> found;
  for (std::size_t axis = 0; axis < is_chosen.size(); ++axis) {
    if (is_chosen[axis]) found.push_back(axis);
  }
  return found;
}

}  // namespace

void bind_arranging(nb::module_& module) {
  define(module, "concat",
         "Joins `arrays` along an existing axis. Raises `InvalidShapeError` if there are none, or "
         "if their other axes differ.",
         concat, "arrays"_a, "axis"_a = 0, nb::kw_only());
  module.def("scatter_add", scatter_add, "values"_a, "axis"_a, "indices"_a, "out"_a, nb::kw_only(),
             "stream"_a = nb::none(),
             "Adds each of `values` to the element of `out` at the matching index along `axis`. "
             "`indices` has one axis, or the shape of `values`. An index that is negative or too "
             "large adds nothing.");
  // For the functions of _arranging.py and _composed.py, which work out the results' shapes.
  module.def("_axis", checked_axis, "operation"_a, "axis"_a, "shape"_a);
  module.def("_axes", checked_axes, "operation"_a, "axes"_a.none(), "shape"_a);
  define(module, "_gather", "", gather, "x"_a, "axis"_a, "indices"_a, "shape"_a);
  define(module, "_running_sum", "", running_sum, "x"_a, "axis"_a, "dtype"_a);
  define(module, "_pad", "", pad, "x"_a, "before"_a, "shape"_a, "value"_a);
}

}  // namespace ferry::python
