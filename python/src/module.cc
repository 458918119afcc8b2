// The module itself: errors and files.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"
#include "ferry/interop/files.h"
#include "ferry/tensor/detail/claims/hidden_wait.h"

namespace ferry::python {
namespace {

/// kNoDevice becomes ferry.NoDeviceError.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string name = std::string(to_string(error.code()) + 1) + "Error";
    const nb::object type = nb::module_::import_("ferry._errors").attr(name.c_str());
    // A message may quote a damaged file.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

bool holds_gil() noexcept {
#if PY_VERSION_HEX >= 0x030C0000
  return PyThreadState_GetDict() != nullptr;  // The stable ABI has no direct question.
#else
  // PyGILState_Check always says yes once there has been a subinterpreter.
  const PyThreadState* const holder = _PyThreadState_UncheckedGet();
  return holder && holder == PyGILState_GetThisThreadState();
#endif
}

void release_gil_in_destructors() {
  detail::HiddenWait::begin = []() noexcept -> void* {
    return holds_gil() ? PyEval_SaveThread() : nullptr;
  };
  detail::HiddenWait::end = [](void* state) noexcept {
    PyEval_RestoreThread(static_cast<PyThreadState*>(state));
  };
}

void bind_files(nb::module_& module) {
  using Path = std::filesystem::path;
  using Tensors = decltype(Checkpoint::tensors);
  using Metadata = decltype(Checkpoint::metadata);
  module.def("load_npy", load_npy, "path"_a, WithoutGil(), "Maps a .npy file.");
  module.def(
      "save_npy",
      [](const std::filesystem::path& path, const AnyTensor& tensor) { save_npy(path, tensor); },
      "path"_a, "tensor"_a, WithoutGil());
  module.def(
      "load_safetensors",
      [](const Path& path) {
        Checkpoint loaded = load_safetensors(path);
        return std::pair(std::move(loaded.tensors), std::move(loaded.metadata));
      },
      "path"_a, WithoutGil(), "Maps a safetensors file, and returns its tensors and its metadata.");
  module.def(
      "save_safetensors",
      [](const Path& path, const Tensors& tensors, const std::optional<Metadata>& metadata) {
        save_safetensors(path, {tensors, metadata.value_or(Metadata())});
      },
      "path"_a, "tensors"_a, "metadata"_a = nb::none(), WithoutGil());
}

}  // namespace
}  // namespace ferry::python

NB_MODULE(_ferry, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace ferry::python;
  // Other libraries may hold exports, and through them our objects, until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  release_gil_in_destructors();
  bind_devices(module);
  bind_tensors(module);
  bind_kernels(module);
  bind_files(module);
}
