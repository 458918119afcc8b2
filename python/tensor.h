// Passes tensors, streams and errors between Python and a C++ extension of your own.
//
// It needs only Python's stable ABI, so it serves nanobind, pybind11 and the C API alike. Call each
// function with the GIL held. None throws a `ferry::Error`: as in the C API, a function that fails
// sets a Python exception, and returns an empty optional or null.
#pragma once

#include <Python.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ferry/framework/error.h"
#include "ferry/framework/stream.h"
#include "ferry/tensor/view.h"

namespace ferry::detail::capsules {

inline constexpr const char* kView = "ferry.AnyView";
inline constexpr const char* kStream = "ferry.Stream";

struct Release {
  void operator()(PyObject* object) const noexcept { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

inline Reference attribute(const char* module, const char* name) {
  const Reference imported(PyImport_ImportModule(module));
  return Reference(imported ? PyObject_GetAttrString(imported.get(), name) : nullptr);
}

/// Null if `argument` is, so that the failure of the call that made it is passed on.
inline Reference call(const char* name, PyObject* argument) {
  const Reference function = argument ? attribute("ferry._ferry", name) : nullptr;
  return Reference(function ? PyObject_CallFunctionObjArgs(function.get(), argument, nullptr)
                            : nullptr);
}

template <class T>
std::optional<T> copy_of(const Reference& capsule, const char* name) {
  const void* const held = capsule ? PyCapsule_GetPointer(capsule.get(), name) : nullptr;
  if (!held) return std::nullopt;
  return *static_cast<const T*>(held);
}

}  // namespace ferry::detail::capsules

namespace ferry::python {

/// A view of the elements of a `ferry.Tensor`. It shares the storage, so accesses from C++ and from
/// Python are ordered against each other, and it may outlive `tensor`.
///
/// It first enqueues the pending formulas that compute or read the tensor, which may block as an
/// operation does. It does not throw: on failure it returns an empty optional and sets a Python
/// exception, which is a `TypeError` for any other object, or else a formula's error.
inline std::optional<AnyView> to_view(PyObject* tensor) {
  namespace capsules = ::ferry::detail::capsules;
  return capsules::copy_of<AnyView>(capsules::call("_lend", tensor), capsules::kView);
}

/// The stream that `where` stands for. That is a `ferry.Stream`; a `ferry.Device` or a device's
/// name, for its default stream; or `None`, for the host's default stream.
///
/// It blocks only to open a named device. It does not throw: on failure it returns an empty
/// optional and sets a Python exception, such as `TypeError` or `ferry.NoDeviceError`.
inline std::optional<Stream> to_stream(PyObject* where) {
  namespace capsules = ::ferry::detail::capsules;
  return capsules::copy_of<Stream>(capsules::call("_stream", where), capsules::kStream);
}

/// A new reference to a `ferry.Tensor` that shares the elements of `view`. It does not block or
/// throw: on failure it returns null and sets a Python exception.
inline PyObject* to_object(AnyView view) {
  namespace capsules = ::ferry::detail::capsules;
  // The capsule need not own the view: `_adopt` copies it, and keeps no reference.
  const capsules::Reference capsule(PyCapsule_New(&view, capsules::kView, nullptr));
  return capsules::call("_adopt", capsule.get()).release();
}

/// Sets the Python exception that matches `error`: `kNoDevice` becomes `ferry.NoDeviceError`, and
/// so on. It does not block, and throws no `ferry::Error`.
inline void set_error(const Error& error) {
  namespace capsules = ::ferry::detail::capsules;
  const std::string name = std::string(to_string(error.code()) + 1) + "Error";
  const capsules::Reference type = capsules::attribute("ferry._errors", name.c_str());
  if (!type) return;
  // A message may quote a damaged file, and so need not be valid UTF-8.
  const std::string_view text = error.what();
  const capsules::Reference message(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
  if (message) PyErr_SetObject(type.get(), message.get());
}

}  // namespace ferry::python
