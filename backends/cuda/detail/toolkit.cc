#include "ferry/backends/cuda/detail/toolkit.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <optional>

#include "ferry/backends/cuda/detail/driver.h"
#include "ferry/backends/cuda/detail/locations.h"

namespace ferry::cuda::detail {
namespace {

int capability(const DeviceInfo& card) {
  return card.capability_major * 10 + card.capability_minor;
}

/// The file that the process has loaded under this name, if any.
std::optional<std::string> loaded_file(const std::string& name) {
  void* const handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const link_map* map = nullptr;
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return {};
  return map->l_name;
}

/// The bare name, for the loader to search for, then each file of that name in a toolkit.
std::vector<std::string> places_of(const std::string& file) {
  std::vector<std::string> places{file};
  for (const std::string& root : toolkit_roots()) {
    for (const char* folder : {"/lib64/", "/lib/"}) {
      std::string path = root + folder;
      if (access(path.append(file).c_str(), F_OK) == 0) places.push_back(std::move(path));
    }
  }
  return places;
}

}  // namespace

bool needs_cuda_12(const DeviceInfo& card) { return capability(card) < 75; }

DeviceInfo oldest_card() {
  std::optional<DeviceInfo> oldest;
  for (int ordinal = 0; usable_driver && ordinal < device_count(); ++ordinal) {
    DeviceInfo card = device_info(ordinal);
    if (card.capability_major < kOldestCapability) continue;
    if (!oldest || capability(card) < capability(*oldest)) oldest = std::move(card);
  }
  return oldest.value_or(DeviceInfo{.capability_major = 7, .capability_minor = 5});
}

std::vector<int> toolkit_versions(const DeviceInfo& card) {
  if (card.driver_version != 0 && card.driver_version < 13000) return {12};
  // 13 is still worth opening for an old card, because the machine may also have a newer one.
  return needs_cuda_12(card) ? std::vector{12, 13} : std::vector{13, 12};
}

void require_code_for(const DeviceInfo& card, const ToolkitLibrary& library) {
  if (library.version < 13 || !needs_cuda_12(card)) return;
  throw Error(ErrorCode::kUnsupported,
              library.path + " has no code for " + card.arch() + ", which needs CUDA 12's");
}

ToolkitLibrary open_library(const std::string& what, const std::string& name,
                            const std::vector<int>& versions) {
  const auto file_of = [&](int version) { return "lib" + name + ".so." + std::to_string(version); };
  const auto open = [&](const std::string& place, int version) {
    return ToolkitLibrary{SharedLibrary(what, {place}, ErrorCode::kUnsupported),
                          loaded_file(place).value_or(place), version};
  };
  // Prefer the version that the program has loaded. The program may pass Ferry's handles to its own
  // calls, and a handle from another version would be invalid there.
  for (const int version : versions) {
    if (loaded_file(file_of(version))) return open(file_of(version), version);
  }
  std::string reason;
  for (const int version : versions) {
    for (const std::string& place : places_of(file_of(version))) {
      try {
        return open(place, version);
      } catch (const Error& error) {
        // Prefer the error for a file that exists but does not load to the loader's "not found".
        if (reason.empty() || place.starts_with('/')) reason = error.what();
      }
    }
  }
  throw Error(ErrorCode::kUnsupported, reason);
}

}  // namespace ferry::cuda::detail
