// What the parts of the Python module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "ferry/ferry.h"

namespace ferry::python {

namespace nb = nanobind;
using namespace nb::literals;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// A stream, a device for its default stream, or None for the host's.
using Place = std::optional<std::variant<Stream, Device>>;

inline Stream stream_of(const Place& place) {
  return place ? std::visit([](const auto& where) { return Stream(where); }, *place) : host();
}

template <class Action>
auto without_gil(Action action) {
  const nb::gil_scoped_release released;
  return action();
}

/// An open access as a context manager.
struct OpenAccess {
  OpenAccess(Access<std::byte> access, const AnyRequest& request, const Stream& stream)
      : access(std::move(access)), request(request), stream(stream) {}
  OpenAccess(OpenAccess&&) = default;
  ~OpenAccess();

  void require_open() const;
  /// An abandoned `write_only` publishes nothing.
  void end(bool abandoned);

  nb::object keep;  // A borrowed stream must outlive the access.
  Access<std::byte> access;
  AnyRequest request;
  std::optional<Stream> stream;  // Empty once it has ended.
  bool used_on_other_streams = false;
};

void bind_devices(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_dlpack(nb::module_& module, nb::class_<AnyTensor>& tensor,
                 nb::class_<OpenAccess>& access);

}  // namespace ferry::python
