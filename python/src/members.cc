// A tensor's facts, its copies, and its conversions to Python's and NumPy's values.
#include <cstring>

#include "bindings.h"
#include "capture.h"
#include "dtypes.h"
#include "ferry/ops/detail/room.h"
#include "ferry/tensor/half.h"

namespace ferry::python {
namespace {

using ops::detail::finds_room;

void refuse_in_capture() {
  if (!Capture::current()) return;
  throw Error(
      ErrorCode::kInvalidArgument,
      "a capture cannot take a tensor's values to Python or NumPy, since its graph would go "
      "on using those; read them before it, or use Ferry's operations on them");
}

/// `array` wraps a new NumPy array, which no formula knows of.
void copy_to_array(Tensor& array, Tensor& tensor) {
  refuse_in_capture();
  const AnyView &to = array.view(), &from = tensor.view();
  const Unlocked unlocked;
  // Leave a copy in the tensor's own host memory if there is room, so that the next conversion has
  // nothing to download.
  finds_room([&] { from.read(host()).release(); });
  to.copy_from(host(), from);
}

/// A tensor over the memory of a NumPy array, of any of Ferry's types.
Result wrap_array(std::uintptr_t address, DTypeLike dtype, const Integers& shape,
                  const std::vector<std::int64_t>& strides, bool is_read_only, nb::handle array) {
  External memory{reinterpret_cast<const void*>(address), dtype_from(dtype), shape_of(shape),
                  is_read_only, keep_alive(array)};
  const AnyView view = without_gil([&] {
    return strides.empty() ? AnyView(wrap_memory(host(), std::move(memory)))
                           : wrap_strided(host(), std::move(memory), strides);
  });
  return Tensor::make(view, Family::of_import(view));
}

Result empty(const Integers& shape, DTypeLike dtype, DeviceLike device) {
  return Tensor::make(AnyTensor(dtype_from(dtype), shape_of(shape)),
                      device.is_none() ? host() : device_of(device));
}

Result full(const Integers& shape, Value value, DTypeLike dtype, DeviceLike device) {
  Result made = Tensor::make_result(dtype_from(dtype), shape_of(shape),
                                    device.is_none() ? host() : device_of(device));
  assign(made, value, Capture::current() ? Place(nb::none()) : Place(device), false);
  return made;
}

/// A copy of another library's array, whose owner may change it at any time. So it is made at once,
/// also during a capture.
Result snapshot(Tensor& array, DeviceLike where, const nb::str& name) {
  const Device home = where.is_none() ? array.home() : device_of(where);
  const AnyView& from = array.view();
  const AnyTensor to(from.dtype(), from.shape(), bytes_of(name));
  const bool is_capturing = Capture::current() != nullptr;
  without_gil([&] {
    const Stream stream = is_capturing ? home.new_stream() : home.default_stream();
    if (!finds_room([&] { to.copy_from(stream, from); })) to.copy_from(host(), from);
  });
  return Tensor::make(to, home);
}

Result clone(Tensor& self) {
  const AnyView& view = self.view();
  if (!view.is_dense() || Capture::current()) return copy_of(self, self.home());
  AnyView copy;
  if (!without_gil([&] { return finds_room([&] { copy = AnyTensor::from_dense(view).clone(); }); }))
    return copy_of(self, self.home());
  Result made = Tensor::make(std::move(copy), self.home());
  Tensor::in(made)->family()->counts_as_true = self.family()->counts_as_true;
  return made;
}

template <class T, class As = T>
nb::object number_at(const std::byte* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return nb::cast(static_cast<As>(value));
}

nb::object item(nb::pointer_and_handle<Tensor> self) {
  refuse_in_capture();
  const AnyView& view = self.p->view();
  const DType dtype = view.dtype();
  if (view.size() != 1) {
    throw Error(ErrorCode::kInvalidShape,
                "only a tensor of one element is a number, and this has "
                "the shape " +
                    to_string(view.shape()));
  }
  if (!is_number(dtype)) return call_helper("ferry._numpy", "item", self.h);
  std::byte bytes[8]{};
  without_gil([&] {
    const auto in = view.read(host());
    std::memcpy(bytes, in.data(), dtype.size);
  });
  if (dtype == DType::kBool) return number_at<std::uint8_t, bool>(bytes);
  if (dtype == DType::kFloat16) return number_at<Half, float>(bytes);
  if (dtype == DType::kBFloat16) return number_at<BFloat16, float>(bytes);
  if (is_floating(dtype))
    return dtype.size == 4 ? number_at<float>(bytes) : number_at<double>(bytes);
  const auto bits = std::bit_cast<std::uint64_t>(bytes);
  if (dtype.kind == DType::Kind::kUInt) return nb::cast(bits);
  const std::size_t unused = 64 - 8 * dtype.size;
  return nb::cast(static_cast<std::int64_t>(bits << unused) >> unused);
}

bool truth(nb::pointer_and_handle<Tensor> self) {
  Tensor& tensor = *self.p;
  std::optional<bool> fallback = tensor.first_answer;
  if (!fallback && tensor.has_view() && tensor.family()->counts_as_true) fallback = true;
  if (tensor.shape().size() != 1) {
    if (fallback) return *fallback;
    throw Error(ErrorCode::kInvalidShape, "the truth value of a tensor of shape " +
                                              to_string(tensor.shape()) +
                                              " is ambiguous; use any() or all()");
  }
  try {
    return PyObject_IsTrue(item(self).ptr()) != 0;
  } catch (const Error& error) {
    if (!fallback || error.code() != ErrorCode::kUninitialized) throw;
    return *fallback;
  }
}

void bind_facts(TensorClass& tensor) {
  tensor
      .def_prop_ro(
          "shape", [](const Tensor& self) { return tuple_of(self.shape().extents()); },
          "The extent of each axis.")
      .def_prop_ro(
          "dtype", [](const Tensor& self) { return name_of(self.dtype()); },
          nb::for_getter(nb::sig("def dtype(self) -> ferry._dtypes.DType")),
          "The elements' type: a string such as `'float32'`, which also equals NumPy's type.")
      .def_prop_ro(
          "ndim", [](const Tensor& self) { return self.shape().rank(); }, "The number of axes.")
      .def_prop_ro(
          "size", [](const Tensor& self) { return self.shape().size(); }, "The number of elements.")
      .def_prop_ro(
          "nbytes", [](const Tensor& self) { return self.shape().size() * self.dtype().size; },
          "The size of all the elements together, in bytes.")
      .def_prop_ro(
          "device", [](const Tensor& self) { return self.home(); },
          "The device on which operations on the tensor run by default. Eviction does not change "
          "it.")
      .def_prop_ro(
          "name", [](Tensor& self) { return text_of(self.has_view() ? self.view().name() : ""); },
          "The name that error messages and the trace use for the tensor. It may be empty.")
      .def_prop_ro(
          "is_read_only",
          [](Tensor& self) {
            return self.has_view() && (self.view().is_read_only() || self.family()->refuses_writes);
          },
          "Whether a write raises `InvalidArgumentError`, as for a tensor over a read-only array "
          "or a result of `flip`.")
      .def_prop_ro(
          "is_dense", [](Tensor& self) { return !self.has_view() || self.view().is_dense(); },
          "Whether the elements follow each other in row-major order, with no gaps.")
      .def("__len__",
           [](const Tensor& self) {
             if (self.shape().rank() == 0) throw nb::type_error("a tensor of rank 0 has no len()");
             return self.shape()[0];
           })
      .def("__hash__", [](const Tensor& self) { return std::bit_cast<std::intptr_t>(&self) / 16; });
}

void bind_conversions(TensorClass& tensor) {
  tensor
      .def("item", item, nb::sig("def item(self) -> typing.Any"),
           "The only element, as a Python number. Blocks and raises as `numpy` does, and raises "
           "`InvalidShapeError` unless there is exactly one element.")
      .def("__bool__", truth);
  const auto numpy = [&](const char* name, const char* signature, const char* doc = "") {
    forward(tensor, "ferry._numpy", name, signature, doc);
  };
  numpy("numpy", "(self) -> numpy.typing.NDArray[typing.Any]",
        "A NumPy array with a copy of the elements.\n\n"
        "Blocks until they have been computed and copied, and raises as `read` does. It also "
        "raises `InvalidArgumentError` during `Graph.capture`, and `UnsupportedError` for a type "
        "such as bfloat16 if the package `ml_dtypes` is missing.");
  numpy("tolist", "(self) -> typing.Any",
        "The elements as nested lists of Python numbers. Blocks and raises as `numpy` does.");
  numpy("__array__",
        "(self, dtype: typing.Any = None, copy: bool | None = None) -> "
        "numpy.typing.NDArray[typing.Any]");
  numpy("__array_ufunc__",
        "(self, ufunc: typing.Any, method: str, *inputs: typing.Any, **options: typing.Any) -> "
        "typing.Any");
  const auto protocol = [&](const char* name, const char* signature) {
    forward(tensor, "ferry._protocols", name, signature, "");
  };
  protocol("__int__", "(self) -> int");
  protocol("__float__", "(self) -> float");
  protocol("__complex__", "(self) -> complex");
  protocol("__round__", "(self, digits: int | None = None, /) -> typing.Any");
  protocol("__divmod__", "(self, other: Tensor | float, /) -> tuple[Tensor, Tensor]");
  protocol("__rdivmod__", "(self, other: float, /) -> tuple[Tensor, Tensor]");
  protocol("__index__", "(self) -> int");
  protocol("__iter__", "(self) -> collections.abc.Iterator[Tensor]");
  protocol("__contains__", "(self, value: object, /) -> bool");
  protocol("__format__", "(self, spec: str, /) -> str");
  protocol("__repr__", "(self) -> str");
  protocol("__reduce__", "(self) -> tuple[typing.Any, ...]");
}

}  // namespace

Result copy_of(Tensor& tensor, const Device& device) {
  const Capture* const capture = Capture::current();
  const Stream stream = capture ? capture->stream : device.default_stream();
  const AnyView& from = tensor.view();
  const AnyTensor to(from.dtype(), from.shape(), from.name());
  without_gil([&] {
    if (finds_room([&] { to.copy_from(stream, from); })) return;
    // The device cannot hold both at once, but `assign` can work in pieces.
    is_number(to.dtype()) ? ops::assign(stream, to, from) : to.copy_from(host(), from);
  });
  return Tensor::make(to, stream.device());
}

void forward(TensorClass& tensor, const char* module, const char* name, const char* signature,
             const char* doc) {
  const std::string_view own = name;
  const std::string function(own.starts_with("__") ? own.substr(2, own.size() - 4) : own);
  const std::string helper = own.starts_with("__") ? "as_" + function : function;
  tensor.def(
      name,
      [module, helper](nb::handle self, const nb::args& arguments, const nb::kwargs& options) {
        return call_helper(module, helper.c_str(), self, *arguments, **options);
      },
      nb::sig((std::string("def ") + name + signature).c_str()), doc);
}

void bind_members(nb::module_& module, TensorClass& tensor) {
  tensor
      .def(
          "__init__",
          [](Tensor* self, const Integers& shape, DTypeLike dtype, const nb::str& name,
             DeviceLike device) {
            auto family = std::make_shared<Family>(device.is_none() ? host() : device_of(device));
            family->counts_as_true = true;
            new (self)
                Tensor(AnyTensor(dtype_from(dtype), shape_of(shape), bytes_of(name)), family);
          },
          "shape"_a, "dtype"_a = "float32", "name"_a = "", nb::kw_only(), "device"_a = nb::none(),
          "Makes an uninitialised tensor, which has no memory until it is written. It does not "
          "block. Raises `InvalidShapeError` for a negative extent, and `InvalidArgumentError` for "
          "an unknown type.")
      .def(
          "compute",
          [](nb::pointer_and_handle<Tensor> self) -> Result {
            self.p->view();
            return nb::borrow(self.h);
          },
          "If the tensor is still a formula, enqueues the work that computes it. Returns the "
          "tensor. Only a timing needs this. Blocks and raises as an operation does.")
      .def("clone", clone, "The same as `copy`, under the name that C++ and PyTorch use.")
      .def("copy", clone,
           "A dense copy with storage of its own, and the same `device`. Blocks and raises as an "
           "operation does.")
      .def("__copy__", clone)
      .def(
          "__deepcopy__", [](Tensor& self, nb::handle) { return clone(self); }, "memo"_a.none())
      .def(
          "to_device",
          [](nb::pointer_and_handle<Tensor> self, DeviceLike given) -> Result {
            const Device device = device_of(given);
            return device == self.p->home() ? Result(nb::borrow(self.h)) : copy_of(*self.p, device);
          },
          "device"_a,
          "A copy whose `device` is the given one, or the tensor itself if that is its device "
          "already. Blocks and raises as an operation does.");
  bind_facts(tensor);
  bind_conversions(tensor);

  module.def("_empty", empty, "shape"_a, "dtype"_a, "device"_a.none());
  module.def(
      "_dtype", [](DTypeLike dtype) { return name_of(dtype_from(dtype)); }, "dtype"_a.none(),
      nb::sig("def _dtype(dtype: object) -> ferry._dtypes.DType"));
  module.def("_full", full, "shape"_a, "value"_a, "dtype"_a, "device"_a.none());
  module.def("_wrap_array", wrap_array);
  module.def("_copy_to_array", copy_to_array);
  module.def("_snapshot", snapshot, "array"_a, "device"_a.none(), "name"_a = "");
  module.def("_set_device",
             [](Tensor& self, DeviceLike device) { self.family()->home = device_of(device); });
  module.def("_refuse_writes", [](Tensor& self) { self.family()->refuses_writes = true; });
}

}  // namespace ferry::python
