#include "parameters.h"

namespace ferry::python {
namespace {

[[noreturn]] void refuse(const char* wanted, nb::handle given) {
  const std::string found = nb::inst_name(given).c_str();
  throw nb::type_error(
      (std::string("expected ") + wanted + " or a name such as 'cuda:0', and got " + found)
          .c_str());
}

}  // namespace

Device open_named(const std::string& name) {
  if (name == "cpu" || name == "cpu:0") return host();
  return without_gil([&] { return open(name); });
}

Device device_of(DeviceLike given) {
  if (nb::isinstance<Device>(given)) return nb::cast<Device>(given);
  if (!nb::isinstance<nb::str>(given)) refuse("a Device", given);
  return open_named(bytes_of(nb::borrow<nb::str>(given)));
}

Stream stream_of(Place given) {
  if (given.is_none()) return host();
  if (nb::isinstance<Stream>(given)) return nb::cast<Stream>(given);
  if (!nb::isinstance<Device>(given) && !nb::isinstance<nb::str>(given))
    refuse("a Stream, a Device", given);
  return device_of(given);
}

std::uint64_t bytes_of(const Size& size) {
  return size.index() == 0 ? std::get<0>(size) : parse_bytes(std::get<1>(size));
}

std::vector<std::int64_t> list_of(const Integers& integers) {
  return integers.index() == 0 ? std::vector{std::get<0>(integers)} : std::get<1>(integers);
}

Shape shape_of(const Integers& extents) { return Shape(list_of(extents)); }

nb::typed<nb::tuple, int, nb::ellipsis> tuple_of(std::span<const std::int64_t> values) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  return tuple;
}

std::size_t axis_of(const char* operation, std::int64_t axis, const Shape& shape) {
  const auto rank = static_cast<std::int64_t>(shape.rank());
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  throw Error(ErrorCode::kInvalidShape, std::string(operation) + ": " + to_string(shape) +
                                            " has no axis " + std::to_string(axis));
}

Small<bool, 6> chosen_axes(const char* operation, const Axes& axes, const Shape& shape) {
  Small<bool, 6> is_chosen(shape.rank(), !axes);
  for (const std::int64_t given : axes ? list_of(*axes) : std::vector<std::int64_t>()) {
    if (std::exchange(is_chosen[axis_of(operation, given, shape)], true)) {
      throw Error(ErrorCode::kInvalidShape,
                  operation + (": axis " + std::to_string(given) + " is named twice"));
    }
  }
  return is_chosen;
}

nb::str text_of(const std::string& bytes) {
  PyObject* const text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape");
  if (!text) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

std::string bytes_of(const nb::str& text) {
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

}  // namespace ferry::python
