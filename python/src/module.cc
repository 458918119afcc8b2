// The module itself, and its errors.
#include "bindings.h"
#include "ferry/interop/detail/file_error.h"

namespace ferry::python {
namespace {

/// kNoDevice becomes ferry.NoDeviceError.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote a damaged file.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    const auto* const of_file = dynamic_cast<const detail::FileError*>(&error);
    const std::string name = std::string(to_string(error.code()) + 1) + "Error";
    const nb::object raised =
        of_file ? call_helper("ferry._errors", "file_error", message, of_file->number(),
                              nb::bytes(of_file->path().c_str()))
                : call_helper("ferry._errors", name.c_str(), message);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace ferry::python

NB_MODULE(_ferry, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace ferry::python;
  // Other libraries may hold exports, and through them our objects, until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  prepare_threads();
  bind_installation(module);
  bind_devices(module);
  bind_sim(module);
  TensorClass tensor(
      module, "Tensor",
      "An array whose elements move to whichever device uses them. Several tensors may be views of "
      "one storage. Any thread may use a tensor.\n\n"
      "Operators, indexing and the methods that compute, such as `sum` and `astype`, are "
      "operations: `ferry.ops` says when they block and what they raise.\n\n"
      "The result of an element-wise operation is at first only a formula, so that the next "
      "operation can be fused with it. Any method that needs the elements or a view of them first "
      "enqueues that formula, and may then block and raise as an operation does. Apart from that, "
      "making a view does not block, and neither does reading a property.");
  bind_members(module, tensor);
  bind_accesses(module, tensor);
  bind_views(module, tensor);
  bind_arithmetic(module, tensor);
  bind_functions(module, tensor);
  bind_reductions(module, tensor);
  bind_products(module, tensor);
  bind_arranging(module);
  bind_layers(module);
  bind_image_layers(module);
  bind_recurrent_layers(module);
  bind_graphs(module);
  bind_kernels(module);
  bind_files(module);
  bind_extensions(module);
}
