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
      "Loads a .npy file as a tensor on the host. A large file is mapped, so it must not be "
      "rewritten in place while the tensor lives, unless `copy` is true. Writing to the tensor "
      "never changes the file.\n\n"
      "Blocks while it reads. Raises `IoError` for a file that is missing or damaged, or that "
      "holds records, strings or pickles.");
  module.def(
      "load_npz",
      [](const Path& path, bool copy, const std::optional<Size>& limit) {
        LoadOptions options{.copy = copy};
        if (limit) options.max_unpacked_bytes = bytes_of(*limit);
        return dictionary_of(without_gil([&] { return load_npz(path, options); }));
      },
      "path"_a, nb::kw_only(), copy, "max_unpacked_bytes"_a = nb::none(),
      "Loads the arrays of a .npz file, as a dictionary of tensors on the host. `copy` is as for "
      "`load_npy`.\n\n"
      "Blocks and raises as `load_npy` does. It also raises `IoError` if the compressed arrays "
      "would unpack to more than `max_unpacked_bytes` in all, by default 4 GiB.");
  module.def(
      "load_safetensors",
      [](const Path& path, bool copy) {
        Checkpoint loaded =
            without_gil([&] { return load_safetensors_with(path, {.copy = copy}); });
        return std::pair(dictionary_of(loaded.tensors), std::move(loaded.metadata));
      },
      "path"_a, nb::kw_only(), copy,
      "Loads a safetensors file, an index of shards, or a folder with either. Returns `(tensors, "
      "metadata)`, two dictionaries. `copy` is as for `load_npy`, and it blocks and raises in the "
      "same way.");

  module.def(
      "save_npy",
      [](const Path& path, Value tensor) {
        const AnyView view = view_of(tensor);
        without_gil([&] { save_view_as_npy(path, view); });
      },
      "path"_a, "tensor"_a,
      "Saves a tensor or an array as a .npy file. The file is replaced in one step, so a failure "
      "leaves the old one.\n\n"
      "Blocks until it is written. Raises `IoError`, or what `Tensor.read` raises.");
  module.def(
      "save_npz",
      [](const Path& path, const Values& tensors, bool compressed) {
        const auto views = views_of(tensors);
        without_gil([&] {
          save_npz(path, views, compressed ? Compression::kDeflate : Compression::kNone);
        });
      },
      "path"_a, "tensors"_a, nb::kw_only(), "compressed"_a = false,
      "Saves tensors or arrays by name as a .npz file, like `numpy.savez`, or with `compressed` "
      "like `numpy.savez_compressed`. Replaces the file, blocks and raises as `save_npy` does.");
  module.def(
      "save_safetensors",
      [](const Path& path, const Values& tensors, const std::optional<Metadata>& metadata) {
        const auto views = views_of(tensors);
        without_gil([&] { save_views_as_safetensors(path, views, metadata.value_or(Metadata())); });
      },
      "path"_a, "tensors"_a, "metadata"_a = nb::none(),
      "Saves tensors or arrays by name as a safetensors file, with strings as its `metadata`. "
      "Replaces the file, blocks and raises as `save_npy` does.");
}

}  // namespace ferry::python
