// Devices, streams and events.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"
#include "spares.h"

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

constexpr struct {
  const char* name;
  std::uint64_t Stats::* member;
  const char* doc;
} kCounters[] = {
    {"bytes_in", &Stats::bytes_in, "What has come from other devices."},
    {"bytes_out", &Stats::bytes_out, "What has gone to other devices."},
    {"transfers_in", &Stats::transfers_in, "The calls to the backend that brought those bytes."},
    {"transfers_out", &Stats::transfers_out, "The calls to the backend that took those bytes."},
    {"allocated_bytes", &Stats::allocated_bytes, "What tensors hold now."},
    {"peak_bytes", &Stats::peak_bytes, "The most that tensors have held."},
    {"cached_bytes", &Stats::cached_bytes, "What they have freed, and is kept for reuse."},
    {"evicted_bytes", &Stats::evicted_bytes, "What was freed to make room."},
};

std::string describe(const Stats& self) {
  std::string text = "<ferry.Stats";
  for (const auto& [name, member, doc] : kCounters)
    text += std::string(" ") + name + "=" + std::to_string(self.*member);
  return text + ">";
}

void bind_facts(nb::module_& module) {
  nb::class_<Hardware>(module, "Hardware", "What a backend knows of a device without opening it.")
      .def_ro("backend", &Hardware::backend, "Such as 'cuda'.")
      .def_ro("id", &Hardware::id, "Its number among the backend's devices.")
      .def_ro("name", &Hardware::name, "The maker's name for it.")
      .def_prop_ro(
          "type", [](const Hardware& self) { return to_string(self.type); },
          "Whether it is a CPU, a GPU or something else.")
      .def_ro("compute_units", &Hardware::compute_units, "Its cores or multiprocessors.")
      .def_ro("memory_bytes", &Hardware::memory_bytes, "All of its memory.")
      .def("__repr__",
           [](const Hardware& self) { return "<" + self.device_name() + " " + self.name + ">"; });
  nb::class_<BackendInfo>(module, "BackendInfo", "A backend, and what it found.")
      .def_ro("name", &BackendInfo::name, "Such as 'cuda'.")
      .def_ro("hardware", &BackendInfo::hardware, "Its devices.")
      .def_ro("reason", &BackendInfo::reason, "Why it has no hardware.")
      .def("__repr__", [](const BackendInfo& self) {
        const std::size_t count = self.hardware.size();
        return text_of("<ferry.BackendInfo " + self.name + ": " +
                       (count == 0 ? self.reason : std::to_string(count) + " found") + ">");
      });
  nb::class_<Stats> stats(module, "Stats", "A device's counters since it was opened.");
  for (const auto& [name, member, doc] : kCounters) stats.def_ro(name, member, doc);
  stats.def("__repr__", describe);
}

void bind_streams(nb::module_& module) {
  nb::class_<Event>(module, "Event", "A point in a stream.")
      .def("query", &Event::query, "Whether the work before it has finished. It never waits.")
      .def("synchronize", &Event::synchronize, WithoutGil(), "Waits for the work before it.");

  nb::class_<Stream>(module, "Stream", "A queue of work that runs in order.")
      .def_prop_ro("device", &Stream::device, "Where its work runs.")
      .def_prop_ro("cuda_stream", native, "The handle, for torch.cuda.ExternalStream and the like.")
      .def("__cuda_stream__", [](const Stream& self) { return std::pair(0, native(self)); })
      .def(
          "record",
          [](const Stream& self) {
            settle_on(self);
            return without_gil([&] { return self.record(); });
          },
          "The point after all of its work so far.")
      .def("wait", &Stream::wait, "event"_a, WithoutGil(), "Holds its later work until the event.")
      .def(
          "synchronize",
          [](const Stream& self) {
            settle_on(self);
            without_gil([&] { self.synchronize(); });
          },
          "Waits for all of its work so far.")
      .def("__repr__",
           [](const Stream& self) { return "<ferry.Stream of " + self.device().name() + ">"; });
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_facts(module);
  bind_streams(module);
  nb::class_<Device>(module, "Device", "An open device. Its name will do wherever it goes.")
      .def_prop_ro("name", &Device::name, "Such as 'cuda:0'.")
      .def_prop_ro("hardware", &Device::hardware, "What it is.")
      .def_prop_ro("is_host", &Device::is_host, "Whether it is the CPU's own memory.")
      .def("default_stream", &Device::default_stream, WithoutGil(),
           "The stream that the device itself stands for. The host's is the calling thread.")
      .def("new_stream", &Device::new_stream, WithoutGil(), "A stream that runs beside the others.")
      .def(
          "borrow_stream",
          [](const Device& self, nb::handle stream) {
            return cuda::wrap_stream(self, reinterpret_cast<CUstream_st*>(handle_of(stream)));
          },
          "stream"_a, nb::keep_alive<0, 2>(), "Wraps a stream of PyTorch or CuPy, or a handle.")
      .def(
          "synchronize",
          [](const Device& self) {
            settle_on(self);
            without_gil([&] { self.synchronize(); });
          },
          "Waits for all of its streams, and for the results that this thread holds there.")
      .def(
          "compile",
          [](const Device& self, const std::variant<std::string, nb::bytes>& code,
             const std::vector<std::string>& options) {
            const auto* binary = std::get_if<nb::bytes>(&code);
            const std::string_view text =
                binary ? std::string_view(binary->c_str(), binary->size()) : std::get<0>(code);
            return without_gil([&] { return self.compile(text, options); });
          },
          "code"_a, "options"_a = nb::tuple(),
          "Compiles CUDA or OpenCL source, or finds it in the cache. CUDA also takes PTX or a "
          "cubin.")
      .def(
          "set_memory_budget",
          [](const Device& self, const std::optional<Size>& size) {
            const std::uint64_t bytes = size ? bytes_of(*size) : UINT64_MAX;
            drop_spares(self);
            without_gil([&] { self.set_memory_budget(bytes); });
          },
          "size"_a.none(),
          "The most that tensors may hold here: a number of bytes, a size such as '256M', or None "
          "for no limit. Ferry evicts to stay within it.")
      .def_prop_ro(
          "memory_budget",
          [](const Device& self) {
            const std::uint64_t bytes = self.memory_budget();
            return bytes == UINT64_MAX ? std::nullopt : std::optional(bytes);
          },
          "In bytes, or None.")
      .def(
          "release_cached_memory",
          [](const Device& self) {
            drop_spares(self);
            without_gil([&] { self.release_cached_memory(); });
          },
          "Gives the memory that is kept for reuse back to the system.")
      .def(
          "stats",
          [](const Device& self) {
            drop_spares(self);
            return self.stats();
          },
          "Its counters as they are now.")
      .def(
          "__eq__",
          [](const Device& self, nb::handle other) {
            return nb::isinstance<Device>(other) && self == nb::cast<Device>(other);
          },
          "other"_a.none())
      .def("__hash__", [](const Device& self) { return nb::hash(nb::cast(self.name())); })
      .def(
          "__reduce__",
          [](const Device& self) { return call_helper("ferry._pickling", "reduce_device", self); },
          nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def("__repr__", [](const Device& self) { return "ferry.open('" + self.name() + "')"; });

  module.def("host", host, "The CPU's own memory, whose name is 'native:0' or 'cpu'.");
  module.def("open", open_named, "name"_a = "auto",
             "The device of a name such as 'cuda:0', 'sim' or 'cpu'. 'auto' is what FERRY_DEVICE "
             "names, or else the best that is present.");
  module.def("backends", backends, WithoutGil(), "Every backend, with the devices that it found.");
  module.def(
      "load_plugin", [](const std::filesystem::path& path) { return load_plugin(path); }, "path"_a,
      "Adds the backend in a shared library.");
}

}  // namespace ferry::python
