// Tensors, requests and accesses.
#include "bindings.h"

namespace ferry::python {
namespace {

using Extents = std::variant<std::int64_t, std::vector<std::int64_t>>;

Shape shape_of(const Extents& extents) {
  const auto* list = std::get_if<1>(&extents);
  return list ? Shape(*list) : Shape{std::get<0>(extents)};
}

/// From a name, or from NumPy's or PyTorch's dtype.
DType dtype_from(nb::handle given) {
  std::string name = nb::str(nb::getattr(given, "__name__", given)).c_str();
  if (name.starts_with("torch.")) name.erase(0, 6);
  using Kind = DType::Kind;
  for (const Kind kind : {Kind::kBool, Kind::kFloat8E4M3, Kind::kFloat8E4M3Fnuz, Kind::kFloat8E5M2,
                          Kind::kFloat8E5M2Fnuz, Kind::kFloat8E8M0}) {
    if (to_string(DType{kind, 1}) == name) return {kind, 1};
  }
  for (const DType dtype :
       {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64, DType::kUInt8, DType::kUInt16,
        DType::kUInt32, DType::kUInt64, DType::kFloat16, DType::kBFloat16, DType::kFloat32,
        DType::kFloat64, DType{Kind::kComplex, 8}, DType{Kind::kComplex, 16}}) {
    if (to_string(dtype) == name) return dtype;
  }
  throw Error(ErrorCode::kInvalidArgument, "'" + name + "' is not a dtype, such as 'float32'");
}

AnyTensor rows_of(const AnyTensor& tensor, const nb::slice& rows) {
  const auto [begin, end, step, count] = rows.compute(tensor.shape()[0]);
  if (step != 1) throw Error(ErrorCode::kInvalidShape, "a slice's step must be 1");
  return tensor.slice(begin, begin + static_cast<std::int64_t>(count));
}

template <auto kRequest>
OpenAccess open_one(const AnyTensor& tensor, const Place& where) {
  const AnyRequest request = kRequest(tensor);
  const Stream stream = stream_of(where);
  return {std::move(acquire_all(stream, {&request, 1}).front()), request, stream};
}

AnyRequest to_read(const AnyTensor& tensor) { return read(tensor); }
AnyRequest to_update(const AnyTensor& tensor) { return read_write(tensor); }
AnyRequest to_write(const AnyTensor& tensor) { return write_only(tensor); }

/// Several accesses as one context manager.
nb::object acquire_together(nb::handle where, const nb::args& requested) {
  std::vector<AnyRequest> requests;
  for (const nb::handle request : requested) {
    if (!nb::isinstance<AnyRequest>(request))
      throw nb::type_error("expected ferry.read(x), ferry.read_write(x) or ferry.write_only(x)");
    requests.push_back(nb::cast<AnyRequest>(request));
  }
  const Stream stream = stream_of(nb::cast<Place>(where));
  auto accesses = without_gil([&] { return acquire_all(stream, requests); });
  nb::list opened;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    opened.append(OpenAccess(std::move(accesses[i]), requests[i], stream));
    nb::cast<OpenAccess&>(opened[i]).keep = nb::borrow(where);
  }
  return nb::module_::import_("ferry._together").attr("Together")(opened);
}

}  // namespace

OpenAccess::~OpenAccess() {
  try {
    end(false);
  } catch (const std::exception&) {  // Ignored: the stream has failed, and says so itself.
  }
}

void OpenAccess::require_open() const {
  if (!stream) throw Error(ErrorCode::kInvalidArgument, "the access has ended");
}

void OpenAccess::end(bool abandoned) {
  if (!stream) return;
  struct Unwind {};
  // Taken out first, because another thread may come here once the GIL is released.
  Access<std::byte> taken = std::move(access);
  const Stream on = *std::exchange(stream, std::nullopt);
  const nb::gil_scoped_release released;
  try {
    const Access<std::byte> ending = std::move(taken);
    if (used_on_other_streams) cuda::wait_for_context(on);
    if (abandoned) throw Unwind();  // A guard knows that it is abandoned by the exception.
  } catch (const Unwind&) {         // Ignored: it has done its work.
  }
}

void bind_tensors(nb::module_& module) {
  // NOLINTNEXTLINE(bugprone-unused-raii): making it registers the type
  nb::class_<AnyRequest>(module, "Request", "How acquire or launch is to use a tensor.");
  nb::class_<OpenAccess> access(module, "Access", "Makes a tensor's bytes usable on one stream.");
  nb::class_<AnyTensor> tensor(module, "Tensor", "A handle to row-major storage on any devices.");

  access.def(
            "__enter__", [](OpenAccess& self) -> OpenAccess& { return self; }, nb::rv_policy::none)
      .def(
          "__exit__",
          [](OpenAccess& self, nb::handle type, nb::handle, nb::handle) {
            self.end(!type.is_none());
          },
          "type"_a.none(), "value"_a.none(), "traceback"_a.none())
      .def("release", [](OpenAccess& self) { self.end(false); })
      .def(
          "detach", [](OpenAccess& self) { self.access.detach(); },
          "Call before handing it to another thread, so that this one can wait for it.")
      .def(
          "attach", [](OpenAccess& self) { self.access.attach(); },
          "Makes it count as the calling thread's.")
      .def_prop_ro("address",
                   [](const OpenAccess& self) {
                     self.require_open();
                     return reinterpret_cast<std::uintptr_t>(self.access.data());
                   })
      .def(
          "numpy",
          [](nb::handle self) { return nb::module_::import_("numpy").attr("from_dlpack")(self); },
          nb::sig("def numpy(self) -> typing.Any"), "The host's memory, without a copy.");

  const auto where = "where"_a = nb::none();
  tensor
      .def(
          "__init__",
          [](AnyTensor* self, const Extents& shape, nb::handle dtype, const std::string& name) {
            new (self) AnyTensor(dtype_from(dtype), shape_of(shape), name);
          },
          "shape"_a, "dtype"_a = "float32", "name"_a = "")
      .def_prop_ro("shape",
                   [](const AnyTensor& self) {
                     nb::list extents;
                     for (const std::int64_t extent : self.shape().extents())
                       extents.append(extent);
                     return nb::typed<nb::tuple, int, nb::ellipsis>(nb::tuple(extents));
                   })
      .def_prop_ro("dtype", [](const AnyTensor& self) { return to_string(self.dtype()); })
      .def_prop_ro("size", [](const AnyTensor& self) { return self.size(); })
      .def_prop_ro("nbytes", [](const AnyTensor& self) { return self.size_bytes(); })
      .def_prop_ro("name", [](const AnyTensor& self) { return self.name(); })
      .def_prop_ro("is_read_only", [](const AnyTensor& self) { return self.is_read_only(); })
      .def("__getitem__", rows_of, "rows"_a)
      .def("__repr__",
           [](const AnyTensor& self) {
             return "<ferry.Tensor " + to_string(self.dtype()) + " " + to_string(self.shape()) +
                    ">";
           })
      .def(
          "slice",
          [](const AnyTensor& self, std::int64_t begin, std::int64_t end) {
            return self.slice(begin, end);
          },
          "begin"_a, "end"_a)
      .def(
          "reshape",
          [](AnyTensor view, const Extents& shape) {
            view.reshape(shape_of(shape));
            return view;
          },
          "shape"_a, "A view with another shape.")
      .def(
          "clone", [](const AnyTensor& self) { return self.clone(); }, WithoutGil())
      .def("read", open_one<to_read>, where, WithoutGil(), nb::keep_alive<0, 2>())
      .def("read_write", open_one<to_update>, where, WithoutGil(), nb::keep_alive<0, 2>())
      .def("write_only", open_one<to_write>, where, WithoutGil(), nb::keep_alive<0, 2>())
      .def(
          "prefetch",
          [](const AnyTensor& self, const Place& place) { self.prefetch(stream_of(place)); }, where,
          WithoutGil())
      .def(
          "drop", [](const AnyTensor& self, const Device& device) { self.drop(device); },
          "device"_a, WithoutGil())
      .def(
          "discard", [](const AnyTensor& self) { self.discard(); }, WithoutGil())
      .def(
          "write_back", [](const AnyTensor& self) { self.write_back(); }, WithoutGil(),
          "Brings the imported array up to date.")
      .def(
          "is_current",
          [](const AnyTensor& self, const Device& device) { return self.is_current(device); },
          "device"_a);

  module.def("read", to_read, "tensor"_a);
  module.def("read_write", to_update, "tensor"_a);
  module.def("write_only", to_write, "tensor"_a);
  module.def("acquire", acquire_together, "where"_a.none(), "requests"_a,
             nb::sig("def acquire(where: Stream | Device | None, *requests: Request) -> "
                     "contextlib.AbstractContextManager[list[Access]]"),
             "Opens all of the accesses, or none.");
  bind_dlpack(module, tensor, access);
}

}  // namespace ferry::python
