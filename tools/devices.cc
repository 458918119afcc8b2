// Lists each backend with its hardware, or the reason it has none, and CUDA's libraries.
#include <iomanip>
#include <iostream>

#include "ferry/ferry.h"
#include "tools/cli/flags.h"

namespace {

void print(const ferry::Hardware& hardware) {
  std::cout << "  " << hardware.device_name() << "  " << hardware.name << " ("
            << to_string(hardware.type) << "), " << hardware.compute_units << " compute units";
  if (hardware.memory_bytes != 0) {
    std::cout << ", " << std::fixed << std::setprecision(1)
              << static_cast<double>(hardware.memory_bytes) / (1 << 30) << " GiB";
  }
  if (hardware.backend == "cuda") {
    const ferry::cuda::DeviceInfo info = ferry::cuda::device_info(hardware.id);
    std::cout << ", compute capability " << info.capability_major << '.' << info.capability_minor
              << " (" << info.arch() << "), driver " << info.driver_version / 1000 << '.'
              << info.driver_version % 1000 / 10;
  }
  std::cout << '\n';
}

void print(const ferry::cuda::LibraryInfo& library) {
  std::cout << "  library " << library.name << ": "
            << (library.path.empty() ? "missing: " + library.reason : library.path) << '\n';
}

int run(const cli::Flags& /*flags*/) {
  for (const ferry::BackendInfo& backend : ferry::backends()) {
    std::cout << backend.name << '\n';
    if (backend.hardware.empty()) std::cout << "  absent: " << backend.reason << '\n';
    for (const ferry::Hardware& hardware : backend.hardware) print(hardware);
    if (backend.name != "cuda") continue;
    for (const ferry::cuda::LibraryInfo& library : ferry::cuda::libraries()) print(library);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(
      argc, argv,
      {"usage: devices\n\nLists each backend with its hardware, and CUDA's libraries.\n"}, run);
}
