// Modules, kernels and launches.
#include "accesses.h"
#include "bindings.h"

namespace ferry::python {
namespace {

Dim3 dimensions_of(const Integers& extents) {
  std::vector<std::int64_t> list = list_of(extents);
  if (list.empty() || list.size() > 3)
    throw Error(ErrorCode::kInvalidArgument, "a grid or block has 1 to 3 extents");
  list.resize(3, 1);
  return {list[0], list[1], list[2]};
}

std::vector<std::byte> bytes_at(const void* data, std::size_t size) {
  return {static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + size};
}

AnyArgument argument_from(nb::handle value) {
  if (PyLong_CheckExact(value.ptr())) {
    std::int32_t number = 0;
    if (!nb::try_cast(value, number))
      throw Error(ErrorCode::kInvalidArgument,
                  "an int is passed as int32; use numpy.int64 for more");
    return bytes_at(&number, sizeof number);
  }
  if (PyFloat_CheckExact(value.ptr())) {
    const auto number = static_cast<float>(nb::cast<double>(value));
    return bytes_at(&number, sizeof number);
  }
  const nb::object view = nb::steal(PyMemoryView_FromObject(value.ptr()));
  if (!view.is_valid()) {
    PyErr_Clear();
    throw nb::type_error(
        "a kernel takes ferry.read(x) and the like, ints, floats, NumPy or ctypes scalars, and "
        "bytes");
  }
  const auto bytes = nb::cast<nb::bytes>(view.attr("tobytes")());
  return bytes_at(bytes.c_str(), bytes.size());
}

/// For a value that `argument_from` has taken.
detail::Number number_of(nb::handle value) {
  if (PyLong_CheckExact(value.ptr())) return detail::Number::kInteger;
  if (PyFloat_CheckExact(value.ptr())) return detail::Number::kFloatingPoint;
  const nb::object view = nb::steal(PyMemoryView_FromObject(value.ptr()));
  if (!view.is_valid()) throw nb::python_error();
  if (nb::cast<int>(view.attr("ndim")) != 0) return detail::Number::kUnknown;
  // A scalar's format is one of the struct module's letters, perhaps after a byte order.
  const auto format = nb::cast<std::string>(view.attr("format"));
  const std::size_t letter = format.find_first_not_of("@=<>!");
  if (letter + 1 != format.size()) return detail::Number::kUnknown;
  if (format.find_first_of("fd") == letter) return detail::Number::kFloatingPoint;
  return format.find_first_of("bBhHiIlLqQ") == letter ? detail::Number::kInteger
                                                      : detail::Number::kUnknown;
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Kernel>(
      module, "Kernel",
      "A compiled function for `launch`, from `Module.kernel`. It keeps its device alive.")
      .def_prop_ro("name", &Kernel::name, "The kernel's name in its source.")
      .def("__repr__", [](const Kernel& self) { return "<ferry.Kernel " + self.name() + ">"; });
  nb::class_<Module>(module, "Module",
                     "Compiled code, from `Device.compile`. It keeps its device alive.")
      .def("kernel", &Module::kernel, "name"_a, WithoutGil(),
           "The kernel with this name. It may block while the driver loads it. Raises "
           "`InvalidArgumentError` if the module has no such kernel.");
  module.def(
      "launch",
      [](Place where, const Kernel& kernel, const Integers& grid, const Integers& block,
         const nb::args& values, std::size_t shared_bytes) {
        std::vector<AnyArgument> arguments;
        std::vector<detail::Number> numbers;
        std::vector<Claim> claims;
        const Stream stream = stream_of(where);
        for (const nb::handle value : values) {
          if (nb::isinstance<Request>(value)) {
            arguments.emplace_back(
                claims.emplace_back(nb::cast<const Request&>(value), stream).request);
            numbers.push_back(detail::Number::kUnknown);
          } else {
            arguments.push_back(argument_from(value));
            numbers.push_back(number_of(value));
          }
        }
        const LaunchConfig config{dimensions_of(grid), dimensions_of(block), shared_bytes};
        without_gil(
            [&] { detail::launch_with_numbers(stream, kernel, config, arguments, numbers); });
        for (const Claim& claim : claims) claim.succeed();
      },
      "where"_a, "kernel"_a, "grid"_a, "block"_a, "arguments"_a, "shared_bytes"_a = 0,
      nb::sig("def launch(where: Stream | Device | str, kernel: Kernel, grid: int | "
              "collections.abc.Sequence[int], "
              "block: int | collections.abc.Sequence[int], *arguments: object, shared_bytes: int = "
              "0) -> None"),
      "Acquires the tensors among `arguments`, enqueues `kernel` and releases them. `grid` and "
      "`block` have one to three extents.\n\n"
      "A request such as `ferry.read(x)` is passed as a pointer, an `int` as int32 and a `float` "
      "as float32. For other types, pass a NumPy or ctypes scalar, or `bytes`.\n\n"
      "Blocks and raises as `acquire` does. It also raises `TypeError` for any other argument, and "
      "`InvalidArgumentError` for an `int` that does not fit or a launch that the device refuses.");
}

}  // namespace ferry::python
