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
    {"bytes_in", &Stats::bytes_in, "The bytes copied here from other devices."},
    {"bytes_out", &Stats::bytes_out, "The bytes copied from here to other devices."},
    {"transfers_in", &Stats::transfers_in, "The number of backend calls that copied `bytes_in`."},
    {"transfers_out", &Stats::transfers_out,
     "The number of backend calls that copied `bytes_out`."},
    {"allocated_bytes", &Stats::allocated_bytes, "The bytes that tensors hold here."},
    {"peak_bytes", &Stats::peak_bytes, "The highest value that `allocated_bytes` has had."},
    {"cached_bytes", &Stats::cached_bytes,
     "The bytes that tensors have freed, and that are kept for reuse."},
    {"evicted_bytes", &Stats::evicted_bytes,
     "The bytes that were evicted to make room for other tensors."},
};

std::string describe(const Stats& self) {
  std::string text = "<ferry.Stats";
  for (const auto& [name, member, doc] : kCounters)
    text += std::string(" ") + name + "=" + std::to_string(self.*member);
  return text + ">";
}

void bind_facts(nb::module_& module) {
  nb::class_<Hardware>(
      module, "Hardware",
      "What a backend knows of a device without opening it. Its properties never block or raise.")
      .def_ro("backend", &Hardware::backend, "The backend's name, such as `'cuda'`.")
      .def_ro("id", &Hardware::id, "The device's number in its backend: the 0 of `cuda:0`.")
      .def_ro("name", &Hardware::name, "The maker's name for the device.")
      .def_prop_ro(
          "type", [](const Hardware& self) { return to_string(self.type); },
          "The kind of device, such as `'CPU'`, `'GPU'` or `'simulated'`.")
      .def_ro("compute_units", &Hardware::compute_units, "The number of cores or multiprocessors.")
      .def_ro("memory_bytes", &Hardware::memory_bytes, "The size of the device's memory, in bytes.")
      .def("__repr__",
           [](const Hardware& self) { return "<" + self.device_name() + " " + self.name + ">"; });
  nb::class_<BackendInfo>(module, "BackendInfo",
                          "A backend and the devices that it found, as `backends` lists them. Its "
                          "properties never block or raise.")
      .def_ro("name", &BackendInfo::name, "The backend's name, such as `'cuda'`.")
      .def_ro("hardware", &BackendInfo::hardware, "The devices that the backend found.")
      .def_ro("reason", &BackendInfo::reason, "If `hardware` is empty, the reason.")
      .def("__repr__", [](const BackendInfo& self) {
        const std::size_t count = self.hardware.size();
        return text_of("<ferry.BackendInfo " + self.name + ": " +
                       (count == 0 ? self.reason : std::to_string(count) + " found") + ">");
      });
  nb::class_<Stats> stats(
      module, "Stats",
      "A snapshot of a device's counters since it was opened, from `Device.stats`. A transfer "
      "counts when it is enqueued. Its properties never block or raise.");
  for (const auto& [name, member, doc] : kCounters) stats.def_ro(name, member, doc);
  stats.def("__repr__", describe);
}

void bind_streams(nb::module_& module) {
  nb::class_<Event>(module, "Event",
                    "A point in a stream's work, from `Stream.record`. It may outlive the stream.")
      .def("query", &Event::query,
           "Whether the work before the event has finished. It never blocks. Raises that work's "
           "error if it failed.")
      .def("synchronize", &Event::synchronize, WithoutGil(),
           "Blocks until the work before the event has finished. Raises that work's error if it "
           "failed.");

  nb::class_<Stream>(
      module, "Stream",
      "A queue of work that runs in order on one device. Any thread may use it.\n\n"
      "If its work fails, the error is raised by the next call that waits for the stream or needs "
      "what it wrote. From then on the stream refuses new work with the same error.")
      .def_prop_ro("device", &Stream::device, "The device on which the stream's work runs.")
      .def_prop_ro("cuda_stream", native,
                   "The CUDA handle, for `torch.cuda.ExternalStream` and the like. Raises "
                   "`InvalidArgumentError` for a stream of another backend.")
      .def("__cuda_stream__", [](const Stream& self) { return std::pair(0, native(self)); })
      .def(
          "record",
          [](const Stream& self) {
            settle_on(self);
            return without_gil([&] { return self.record(); });
          },
          "An event for the point after all of the stream's work so far. On a default stream, it "
          "first enqueues the formulas that this thread has pending on the device. It does not "
          "wait for the work. Raises the stream's error if it refuses new work.")
      .def("wait", &Stream::wait, "event"_a, WithoutGil(),
           "Makes the stream's later work wait for `event`, which may be of any device. If the "
           "work before the event fails, so does this stream.\n\n"
           "It does not block, except on the host's default stream and on a backend that cannot "
           "make a stream wait. There it raises the event's error.")
      .def(
          "synchronize",
          [](const Stream& self) {
            settle_on(self);
            without_gil([&] { self.synchronize(); });
          },
          "Blocks until all of the stream's work so far has finished, and raises its error if it "
          "failed. On a default stream, that includes the formulas that this thread has pending on "
          "the device.")
      .def("__repr__",
           [](const Stream& self) { return "<ferry.Stream of " + self.device().name() + ">"; });
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_facts(module);
  bind_streams(module);
  nb::class_<Device>(
      module, "Device",
      "A device with memory of its own, from `open` or `host`. Any thread may use it.\n\n"
      "A parameter that takes a device also takes its name, and one that takes a stream also takes "
      "a device, which stands for its default stream. The properties never block or raise.")
      .def_prop_ro("name", &Device::name, "The name that `open` takes, such as `'cuda:0'`.")
      .def_prop_ro("hardware", &Device::hardware, "The device's kind, size and maker's name.")
      .def_prop_ro("is_host", &Device::is_host, "Whether this is the host: the CPU and its memory.")
      .def(
          "default_stream", &Device::default_stream, WithoutGil(),
          "The stream that is used when the device is given in place of a stream. It is made at "
          "first use, and again after its failure has been raised. The host's runs work at once, "
          "on the calling thread.\n\n"
          "It does not wait for any work. Raises `DeviceError` if the driver cannot make a stream.")
      .def("new_stream", &Device::new_stream, WithoutGil(),
           "A new stream, whose work may overlap that of the others. It does not wait for any "
           "work. Raises `DeviceError` if the driver cannot make a stream.")
      .def(
          "borrow_stream",
          [](const Device& self, nb::handle stream) {
            return cuda::wrap_stream(self, reinterpret_cast<CUstream_st*>(handle_of(stream)));
          },
          "stream"_a, nb::keep_alive<0, 2>(),
          "Wraps a CUDA stream of PyTorch or CuPy, or its handle as an integer. It does not "
          "block.\n\n"
          "Raises `TypeError` for any other object, `InvalidArgumentError` if this is not a CUDA "
          "device, and `UnsupportedError` for a stream that is being captured or for CUDA's "
          "per-thread stream.")
      .def(
          "synchronize",
          [](const Device& self) {
            settle_on(self);
            without_gil([&] { self.synchronize(); });
          },
          "Enqueues the formulas that this thread has pending on the device, and blocks until all "
          "of the device's streams are idle. Raises a stream's error if no call has raised it yet.")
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
          "Compiles CUDA or OpenCL source with the compiler flags in `options`, or finds it in the "
          "kernel cache. CUDA also takes PTX or a cubin.\n\n"
          "Blocks. Raises `CompileError` with the compiler's log, or `UnsupportedError` if the "
          "device has no compiler.")
      .def(
          "set_memory_budget",
          [](const Device& self, const std::optional<Size>& size) {
            const std::uint64_t bytes = size ? bytes_of(*size) : UINT64_MAX;
            drop_spares(self);
            without_gil([&] { self.set_memory_budget(bytes); });
          },
          "size"_a.none(),
          "Limits the memory that tensors may hold here to a number of bytes, or a size such as "
          "`'256M'`. `None` removes the limit. To stay within it, Ferry evicts tensors that are "
          "not in use to the host.\n\n"
          "Lowering the limit evicts at once, and blocks for that. Raises `InvalidArgumentError` "
          "for a text that is not a size.")
      .def_prop_ro(
          "memory_budget",
          [](const Device& self) {
            const std::uint64_t bytes = self.memory_budget();
            return bytes == UINT64_MAX ? std::nullopt : std::optional(bytes);
          },
          "The limit from `set_memory_budget` in bytes, or `None` if there is none.")
      .def(
          "release_cached_memory",
          [](const Device& self) {
            drop_spares(self);
            without_gil([&] { self.release_cached_memory(); });
          },
          "Gives the memory that is kept for reuse back to the system. Blocks until the work that "
          "last used it has ended.")
      .def(
          "stats",
          [](const Device& self) {
            drop_spares(self);
            return self.stats();
          },
          "The device's counters at this moment. It does not wait for the device's work, and does "
          "not count formulas that are still pending.")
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

  module.def("host", host,
             "The host: the device that is the CPU and its memory. `open` knows it as `'native:0'` "
             "and `'cpu'`. It does not block.");
  module.def("open", open_named, "name"_a = "auto",
             "Opens the device with a name such as `'cuda:0'`, `'sim'` or `'cpu'`. A backend's "
             "name alone means its device 0. `'auto'` is the device that the environment variable "
             "`FERRY_DEVICE` names, or else the best that is present.\n\n"
             "Blocks while the driver starts. Raises `NoDeviceError` with the reason, or "
             "`InvalidArgumentError` for a malformed name.");
  module.def("backends", backends, WithoutGil(),
             "Every backend, with the devices that it found. Blocks while it loads the drivers. A "
             "missing driver raises nothing: see `BackendInfo.reason`.");
  module.def(
      "load_plugin", [](const std::filesystem::path& path) { return load_plugin(path); }, "path"_a,
      "Adds the backend in a shared library, and returns its name. Loading it again does "
      "nothing.\n\n"
      "Blocks while the library loads. Raises `IoError` for a missing file or symbol, "
      "`UnsupportedError` for a wrong ABI version, and `InvalidArgumentError` if the name is "
      "taken.");
}

}  // namespace ferry::python
