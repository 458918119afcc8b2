// Indexing, assignment, and the other ways to name some of a tensor's elements.
#include <numeric>

#include "bindings.h"
#include "call.h"
#include "ferry/tensor/detail/binding.h"

namespace ferry::python {
namespace {

FERRY_PARAMETER(Key, "object");

Result view_of(Tensor& base, AnyView view) { return Tensor::make(std::move(view), base.family()); }

/// Throws an IndexError unless a key that names this many axes, and has this many `...`, suits
/// `shape`.
void check_key(std::size_t named, std::size_t ellipses, const Shape& shape) {
  if (ellipses > 1) throw nb::index_error("an index can have only one ellipsis");
  if (named > shape.rank()) {
    throw nb::index_error(
        ("too many indices: " + std::to_string(named) + " for the shape " + to_string(shape))
            .c_str());
  }
}

/// A key of integers, slices with positive steps, None and `...`, as it applies to one shape.
class Selection {
 public:
  /// Empty if the key has anything else.
  static std::optional<Selection> of(nb::handle key, const Shape& shape) {
    Small<nb::handle, 6> items;
    if (!nb::isinstance<nb::tuple>(key)) {
      items.push_back(key);
    } else {
      for (const nb::handle item : nb::borrow<nb::tuple>(key)) items.push_back(item);
    }
    std::size_t named = 0, ellipses = 0;
    for (const nb::handle item : items) {
      const bool takes_axis = PyLong_CheckExact(item.ptr()) || PySlice_Check(item.ptr());
      if (!takes_axis && !item.is_none() && item.ptr() != Py_Ellipsis) return std::nullopt;
      named += takes_axis;
      ellipses += item.ptr() == Py_Ellipsis;
    }
    check_key(named, ellipses, shape);
    Selection selection(shape);
    for (const nb::handle item : items) {
      if (!selection.add(item, shape.rank() - named)) return std::nullopt;
    }
    while (selection.box_.size() < shape.rank()) selection.add_whole_axis();
    selection.is_element_ = ellipses == 0 && selection.extents_.empty();
    return selection;
  }

  /// Whether NumPy would give a scalar, and not a view.
  bool is_element() const noexcept { return is_element_; }

  AnyView in(const AnyView& whole) const {
    AnyView view = whole.block({box_.data(), box_.size()});
    if (std::ranges::any_of(steps_, [](std::int64_t step) { return step != 1; }))
      view = detail::stepped(std::move(view), {steps_.data(), steps_.size()});
    const Shape shape = shape_from(extents_);
    return shape == view.shape() ? view : view.reshaped(shape);
  }

 private:
  explicit Selection(const Shape& shape) : shape_(shape) {}

  void add_whole_axis() {
    extents_.push_back(shape_[box_.size()]);
    box_.emplace_back(0, extents_.back());
    steps_.push_back(1);
  }

  bool add(nb::handle item, std::size_t unnamed_axes) {
    if (item.is_none()) {
      extents_.push_back(1);
    } else if (item.ptr() == Py_Ellipsis) {
      for (std::size_t i = 0; i < unnamed_axes; ++i) add_whole_axis();
    } else if (PySlice_Check(item.ptr())) {
      const auto [begin, end, step, count] =
          nb::borrow<nb::slice>(item).compute(shape_[box_.size()]);
      if (step < 0) return false;
      box_.emplace_back(begin, count == 0 ? begin : begin + (count - 1) * step + 1);
      steps_.push_back(step);
      extents_.push_back(static_cast<std::int64_t>(count));
    } else {
      add_index(item);
    }
    return true;
  }

  void add_index(nb::handle item) {
    const std::int64_t extent = shape_[box_.size()];
    std::int64_t index = 0;
    if (!nb::try_cast(item, index) || index < -extent || index >= extent) {
      throw nb::index_error((std::string("index ") + nb::str(item).c_str() +
                             " is out of bounds for axis " + std::to_string(box_.size()) +
                             " of the shape " + to_string(shape_))
                                .c_str());
    }
    if (index < 0) index += extent;
    box_.emplace_back(index, index + 1);
    steps_.push_back(1);
  }

  const Shape& shape_;
  Small<Interval, 6> box_;
  Extents steps_, extents_;
  bool is_element_ = false;
};

Result get_item(nb::pointer_and_handle<Tensor> self, Key key) {
  Tensor& tensor = *self.p;
  const std::optional<Selection> selection = Selection::of(key, tensor.shape());
  if (!selection) return call_helper("ferry._indexing", "get_item", self.h, key);
  Result view = view_of(tensor, selection->in(tensor.view()));
  if (!selection->is_element()) return view;
  // One element is a value, as in NumPy, so that `x[0], x[1] = x[1], x[0]` swaps.
  if (!is_number(tensor.dtype())) return copy_of(*Tensor::in(view), tensor.home());
  Call call("indexing", Out(nb::none()), nb::none());
  const Operand& element = call.operand(view);
  return call.defer(element.dtype(), false, [&] { return element.as(element.dtype()); });
}

void set_item(nb::pointer_and_handle<Tensor> self, Key key, Value value) {
  Tensor& tensor = *self.p;
  const std::optional<Selection> selection = Selection::of(key, tensor.shape());
  if (!selection) return void(call_helper("ferry._indexing", "set_item", self.h, key, value));
  assign(view_of(tensor, selection->in(tensor.view())), value, nb::none(), true);
}

/// Works out an extent of -1.
Shape shape_for(const Tensor& x, std::vector<std::int64_t> extents) {
  const auto unknown = std::ranges::find(extents, -1);
  if (unknown == extents.end()) return Shape(extents);
  *unknown = 1;
  const bool is_only = std::ranges::find(extents, -1) == extents.end();
  const std::size_t known = is_only ? Shape(extents).size() : 0;
  if (known == 0 || x.shape().size() % known != 0) {
    throw Error(ErrorCode::kInvalidShape, "cannot reshape " + to_string(x.shape()) +
                                              (is_only ? ": no extent in place of -1 gives its size"
                                                       : ": only one extent can be -1"));
  }
  *unknown = static_cast<std::int64_t>(x.shape().size() / known);
  return Shape(extents);
}

/// From `f(2, 3)` or `f((2, 3))`.
std::vector<std::int64_t> integers_in(const nb::args& given) {
  Integers integers;
  if (!nb::try_cast(given.size() == 1 ? given[0] : given, integers))
    throw nb::type_error("expected integers, or one sequence of them");
  return list_of(integers);
}

Result permuted(Tensor& x, std::vector<std::int64_t> axes) {
  for (std::int64_t& axis : axes)
    axis = static_cast<std::int64_t>(axis_of("permute_dims", axis, x.shape()));
  return view_of(x, x.view().permute(axes));
}

Result reversed_axes(Tensor& x) {
  std::vector<std::int64_t> axes(x.shape().rank());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return permuted(x, axes);
}

Result matrix_transpose(Tensor& x) {
  std::vector<std::int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axis_of("matrix_transpose", -2, x.shape())], axes.back());
  return permuted(x, axes);
}

}  // namespace

Result reshaped(Tensor& x, const Shape& shape) {
  const AnyView& view = x.view();
  try {
    return view_of(x, view.reshaped(shape));
  } catch (const Error&) {
    if (shape.size() != view.size()) throw;
  }
  const Result copy = copy_of(x, x.home());
  return reshaped(*Tensor::in(copy), shape);
}

void assign(nb::handle x, nb::handle value, Place stream, bool is_operator) {
  const bool is_spent = is_operator && is_temporary(value);
  const Tensor* const target = Tensor::in(x);
  Tensor* const given = Tensor::in(value);
  Call call("assign", Out(nb::none()), stream);
  if (target && (!is_number(target->dtype()) || (given && !is_number(given->dtype())))) {
    const AnyView& from = call.input(call_helper("ferry._numpy", "like", value, x));
    const AnyView& to = call.updated(x);
    return void(call.run([&](const Stream& on) { to.copy_from(on, from); }));
  }
  const Operand& from = call.operand(value);
  // NumPy lets the value have more axes, if those have one index.
  if (const auto extents = from.shape().extents();
      target && extents.size() > target->shape().rank()) {
    const Shape shorter(extents.last(target->shape().rank()));
    if (shorter.size() == from.shape().size())
      return assign(x, reshaped(*from.tensor(), shorter), stream, false);
  }
  if (is_spent) call.consume(from);
  const AnyView& to = call.updated(x);
  // `x[i] += y` ends by assigning the view to itself.
  if (given && !given->formula() && given->shape() == to.shape() && given->view().aliases(to) &&
      !to.is_read_only())
    return;
  call.run([&](const Stream& on) { ops::assign(on, to, from.stored_as(to.dtype())); });
}

void bind_views(nb::module_& module, TensorClass& tensor) {
  tensor
      .def("__getitem__", get_item, "rows"_a.none(),
           "Integers, slices, `None` and `...` give a view. One element, a negative step, a mask "
           "or an array of indices gives a copy. A mask blocks until its values are known, and "
           "several arrays of indices block for the tensor's. Raises `IndexError` for a key that "
           "does not suit the shape.")
      .def("__setitem__", set_item, "key"_a.none(), "value"_a,
           "Converts `value` to the tensor's type, broadcasts it, and writes it to the chosen "
           "elements. Assigning through an array of indices, or several values through a mask, "
           "runs on the host and blocks.")
      .def(
          "slice",
          [](Tensor& self, std::int64_t begin, std::int64_t end) {
            return view_of(self, self.view().slice(begin, end));
          },
          "begin"_a, "end"_a,
          "A view of the rows from `begin` up to but not including `end`. Unlike `x[begin:end]`, "
          "it raises `InvalidShapeError` for a bound that is out of range.")
      .def(
          "reshape",
          [](Tensor& self, const Integers& shape) {
            return reshaped(self, shape_for(self, list_of(shape)));
          },
          "shape"_a,
          "The same elements in another shape. One extent may be -1, and is then worked out from "
          "the others. The result is a view if strides can describe it, and otherwise a copy. "
          "Raises `InvalidShapeError` if the number of elements would change.")
      .def(
          "reshape",
          [](Tensor& self, const nb::args& extents) {
            return reshaped(self, shape_for(self, integers_in(extents)));
          },
          nb::sig("def reshape(self, *extents: int) -> Tensor"),
          "The same, with the extents as separate arguments.")
      .def(
          "transpose",
          [](Tensor& self, const nb::args& axes) {
            const bool is_plain = axes.empty() || (axes.size() == 1 && axes[0].is_none());
            return is_plain ? reversed_axes(self) : permuted(self, integers_in(axes));
          },
          nb::sig("def transpose(self, *axes: int | collections.abc.Sequence[int]) -> Tensor"),
          "A view with the axes in this order, by default reversed. Raises `InvalidShapeError` "
          "unless each axis is named once.")
      .def_prop_ro("T", reversed_axes, "A view with the axes reversed.")
      .def_prop_ro("mT", matrix_transpose,
                   "A view with the last two axes swapped. Raises `InvalidShapeError` if there are "
                   "fewer than two.");
  forward(tensor, "ferry._arranging", "squeeze",
          "(self, axis: int | collections.abc.Sequence[int] | None = None) -> Tensor",
          "`ferry.squeeze` of this tensor.");
  forward(tensor, "ferry._arranging", "ravel", "(self) -> Tensor",
          "The elements along one axis: a view if the tensor is dense, and otherwise a copy.");
  forward(tensor, "ferry._arranging", "flatten", "(self) -> Tensor",
          "A copy of the elements along one axis.");
  module.def(
      "_check_key",
      [](std::size_t named, std::size_t ellipses, const Integers& shape) {
        check_key(named, ellipses, shape_of(shape));
      },
      "named"_a, "ellipses"_a, "shape"_a);
  module.def(
      "assign", [](Out out, Value value, Place stream) { assign(out, value, stream, false); },
      "out"_a, "value"_a, nb::kw_only(), "stream"_a = nb::none(),
      "`out[...] = value`, on a stream of your choice: converts `value` to the type of `out`, and "
      "broadcasts it.");
}

}  // namespace ferry::python
