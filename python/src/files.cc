// Loading and saving .npy, .npz and safetensors files.
#include "ferry/interop/files.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"

namespace ferry::python {
namespace {

using Path = std::filesystem::path;
using Metadata = decltype(Checkpoint::metadata);
using Tensors = nb::typed<nb::dict, nb::str, Tensor>;
using Values = nb::typed<nb::mapping, nb::str, Value>;

Tensors dictionary_of(const std::map<std::string, AnyTensor>& tensors) {
  nb::dict all;
  for (const auto& [name, tensor] : tensors) all[text_of(name)] = Tensor::make_on_host(tensor);
  return all;
}

/// An array is saved from where it lies.
AnyView view_of(nb::handle value) {
  const nb::object tensor = call_helper("ferry._creation", "shared", value);
  return Tensor::in(tensor)->view();
}

std::map<std::string, AnyView> views_of(const Values& values) {
  std::map<std::string, AnyView> views;
  for (const nb::handle item : values.items()) {
    if (!nb::isinstance<nb::str>(item[0])) throw nb::type_error("a tensor's name must be a str");
    views.emplace(bytes_of(nb::borrow<nb::str>(item[0])), view_of(item[1]));
  }
  return views;
}

}  // namespace

void bind_files(nb::module_& module) {
  const auto copy = "copy"_a = false;
  module.def(
      "load_npy",
      [](const Path& path, bool copy) {
        return Tensor::make_on_host(
            without_gil([&] { return load_npy_with(path, {.copy = copy}); }));
      },
      "path"_a, nb::kw_only(), copy,
      "Maps a .npy file. With `copy` it reads it, so that the file may then be rewritten.");
  module.def(
      "load_npz",
      [](const Path& path, bool copy, const std::optional<Size>& limit) {
        LoadOptions options{.copy = copy};
        if (limit) options.max_unpacked_bytes = bytes_of(*limit);
        return dictionary_of(without_gil([&] { return load_npz(path, options); }));
      },
      "path"_a, nb::kw_only(), copy, "max_unpacked_bytes"_a = nb::none(),
      "The arrays of a .npz file, by name. One that would unpack to more than the limit is "
      "refused.");
  module.def(
      "load_safetensors",
      [](const Path& path, bool copy) {
        Checkpoint loaded =
            without_gil([&] { return load_safetensors_with(path, {.copy = copy}); });
        return std::pair(dictionary_of(loaded.tensors), std::move(loaded.metadata));
      },
      "path"_a, nb::kw_only(), copy,
      "Maps a safetensors file, an index of shards or a folder, and returns the tensors and the "
      "metadata. With `copy` it reads them, so that the files may then be rewritten.");

  module.def(
      "save_npy",
      [](const Path& path, Value tensor) {
        const AnyView view = view_of(tensor);
        without_gil([&] { save_npy(path, view); });
      },
      "path"_a, "tensor"_a, "Leaves either the old file or the whole new one.");
  module.def(
      "save_npz",
      [](const Path& path, const Values& tensors, bool compressed) {
        const auto views = views_of(tensors);
        without_gil([&] {
          save_npz(path, views, compressed ? Compression::kDeflate : Compression::kNone);
        });
      },
      "path"_a, "tensors"_a, nb::kw_only(), "compressed"_a = false,
      "Leaves either the old file or the whole new one.");
  module.def(
      "save_safetensors",
      [](const Path& path, const Values& tensors, const std::optional<Metadata>& metadata) {
        const auto views = views_of(tensors);
        without_gil([&] { save_safetensors(path, views, metadata.value_or(Metadata())); });
      },
      "path"_a, "tensors"_a, "metadata"_a = nb::none(),
      "Leaves either the old file or the whole new one.");
}

}  // namespace ferry::python
