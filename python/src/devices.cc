// Devices, streams and events.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"

namespace ferry::python {
namespace {

std::uintptr_t handle_of(nb::handle stream) {
  if (nb::isinstance<nb::int_>(stream)) return nb::cast<std::uintptr_t>(stream);
  for (const char* attribute : {"cuda_stream", "ptr"}) {  // PyTorch's name, and CuPy's.
    if (nb::hasattr(stream, attribute)) return nb::cast<std::uintptr_t>(stream.attr(attribute));
  }
  if (nb::hasattr(stream, "__cuda_stream__"))
    return nb::cast<std::uintptr_t>(stream.attr("__cuda_stream__")()[1]);
  throw nb::type_error("expected a CUDA stream of PyTorch or CuPy, or its handle");
}

std::uintptr_t native(const Stream& stream) {
  return reinterpret_cast<std::uintptr_t>(cuda::native(stream));
}

void bind_facts(nb::module_& module) {
  nb::class_<Hardware>(module, "Hardware")
      .def_ro("backend", &Hardware::backend)
      .def_ro("id", &Hardware::id)
      .def_ro("name", &Hardware::name)
      .def_prop_ro("type", [](const Hardware& self) { return to_string(self.type); })
      .def_ro("compute_units", &Hardware::compute_units)
      .def_ro("memory_bytes", &Hardware::memory_bytes)
      .def("__repr__",
           [](const Hardware& self) { return "<" + self.device_name() + " " + self.name + ">"; });
  nb::class_<BackendInfo>(module, "BackendInfo")
      .def_ro("name", &BackendInfo::name)
      .def_ro("hardware", &BackendInfo::hardware)
      .def_ro("reason", &BackendInfo::reason, "Why it has no hardware.");
  nb::class_<Stats>(module, "Stats")
      .def_ro("bytes_in", &Stats::bytes_in)
      .def_ro("bytes_out", &Stats::bytes_out)
      .def_ro("transfers_in", &Stats::transfers_in)
      .def_ro("transfers_out", &Stats::transfers_out)
      .def_ro("allocated_bytes", &Stats::allocated_bytes)
      .def_ro("peak_bytes", &Stats::peak_bytes)
      .def_ro("cached_bytes", &Stats::cached_bytes)
      .def_ro("evicted_bytes", &Stats::evicted_bytes);
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_facts(module);
  nb::class_<Event>(module, "Event", "A point in a stream.")
      .def("query", &Event::query)
      .def("synchronize", &Event::synchronize, WithoutGil());

  nb::class_<Stream>(module, "Stream", "A queue of work that runs in order.")
      .def_prop_ro("device", &Stream::device)
      .def_prop_ro("cuda_stream", native, "The handle, for torch.cuda.ExternalStream and the like.")
      .def("__cuda_stream__", [](const Stream& self) { return std::pair(0, native(self)); })
      .def("record", &Stream::record, WithoutGil())
      .def("wait", &Stream::wait, "event"_a, WithoutGil())
      .def("synchronize", &Stream::synchronize, WithoutGil());

  nb::class_<Device>(module, "Device")
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("hardware", &Device::hardware)
      .def_prop_ro("is_host", &Device::is_host)
      .def("default_stream", &Device::default_stream, WithoutGil())
      .def("new_stream", &Device::new_stream, WithoutGil())
      .def(
          "borrow_stream",
          [](const Device& self, nb::handle stream) {
            return cuda::wrap_stream(self, reinterpret_cast<CUstream_st*>(handle_of(stream)));
          },
          "stream"_a, nb::keep_alive<0, 2>(), "Wraps a stream of PyTorch or CuPy, or a handle.")
      .def("synchronize", &Device::synchronize, WithoutGil())
      .def(
          "compile",
          [](const Device& self, const std::variant<std::string, nb::bytes>& code,
             const std::vector<std::string>& options) {
            const auto* binary = std::get_if<nb::bytes>(&code);
            const std::string_view text =
                binary ? std::string_view(binary->c_str(), binary->size()) : std::get<0>(code);
            return without_gil([&] { return self.compile(text, options); });
          },
          "code"_a, "options"_a = nb::tuple())
      .def("set_memory_budget", &Device::set_memory_budget, "size"_a, WithoutGil())
      .def("release_cached_memory", &Device::release_cached_memory, WithoutGil())
      .def("stats", &Device::stats)
      .def(
          "__eq__",
          [](const Device& self, nb::handle other) {
            return nb::isinstance<Device>(other) && self == nb::cast<Device>(other);
          },
          "other"_a.none())
      .def("__hash__", [](const Device& self) { return nb::hash(nb::cast(self.name())); })
      .def("__repr__", [](const Device& self) { return "ferry.open('" + self.name() + "')"; });

  module.def("host", host);
  module.def(
      "open", [](const std::string& name) { return open(name); }, "name"_a = "auto", WithoutGil());
  module.def("backends", backends, WithoutGil());
  module.def(
      "load_plugin", [](const std::filesystem::path& path) { return load_plugin(path); }, "path"_a);
}

}  // namespace ferry::python
