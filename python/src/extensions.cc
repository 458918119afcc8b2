// Hands tensors and streams to C++ extensions, in the capsules that ferry/python/tensor.h opens.
#include "../tensor.h"
#include "bindings.h"
#include "writing.h"

namespace ferry::python {
namespace {

using detail::capsules::kStream;
using detail::capsules::kView;

template <class T>
nb::object capsule_of(const T& value, const char* name) {
  return nb::capsule(new T(value), name, [](void* own) noexcept { delete static_cast<T*>(own); });
}

nb::object lend(nb::handle given) {
  Tensor* const tensor = Tensor::in(given);
  if (!tensor) {
    throw nb::type_error(
        (std::string("expected a ferry.Tensor, and got ") + nb::inst_name(given).c_str()).c_str());
  }
  const std::shared_ptr<Family>& family = tensor->family();
  // There is no telling whether the extension will write to it.
  const Writing writing(family);
  Family::lend(family, tensor->view());
  return capsule_of(tensor->view(), kView);
}

Result adopt(nb::handle capsule) {
  const auto* const view = static_cast<const AnyView*>(PyCapsule_GetPointer(capsule.ptr(), kView));
  if (!view) throw nb::python_error();
  return Tensor::make(*view, Family::of_foreign_handle(*view));
}

}  // namespace

void bind_extensions(nb::module_& module) {
  module.def("_lend", lend, "tensor"_a.none());
  module.def("_adopt", adopt);
  module.def(
      "_stream", [](Place where) { return capsule_of(stream_of(where), kStream); },
      "where"_a.none());
}

}  // namespace ferry::python
