// What depends on how the package was installed: its version, and where NVIDIA's wheels are.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <map>
#include <string>
#include <vector>

#include "ferry/backends/cuda/detail/locations.h"
#include "ferry/backends/cuda/library_info.h"

namespace ferry::python {
namespace {

namespace nb = nanobind;

/// A copy of `sys.path`. The library cannot ask later: the thread that first needs one of NVIDIA's
/// libraries may be one that the holder of the GIL is waiting for.
std::vector<std::string> python_path() {
  std::vector<std::string> folders;
  for (const nb::handle entry : nb::module_::import_("sys").attr("path")) {
    // Python's own imports pass over whatever is not a str.
    if (!nb::isinstance<nb::str>(entry)) continue;
    // A folder's name need not be valid UTF-8.
    const auto name = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(entry.ptr()));
    if (name.is_valid()) {
      folders.emplace_back(name.c_str(), name.size());
    } else {
      PyErr_Clear();
    }
  }
  return folders;
}

std::map<std::string, std::string> nvidia_libraries() {
  std::map<std::string, std::string> paths;
  for (const cuda::LibraryInfo& library : cuda::libraries()) paths[library.name] = library.path;
  return paths;
}

}  // namespace

void bind_installation(nb::module_& module) {
  module.attr("__version__") = FERRY_VERSION;
  cuda::detail::set_python_path(python_path());
  module.def("_nvidia_libraries", nvidia_libraries, nb::call_guard<nb::gil_scoped_release>(),
             "Loads NVIDIA's libraries, and gives each one's file, or '' if it was not found.");
}

}  // namespace ferry::python
