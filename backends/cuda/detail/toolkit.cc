#include "ferry/backends/cuda/detail/toolkit.h"

#include <dlfcn.h>

#include <cstdlib>

#include "ferry/backends/cuda/detail/driver.h"

namespace ferry::cuda::detail {

std::vector<std::string> toolkit_homes() {
  std::vector<std::string> homes;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* home = secure_getenv(variable);
    if (home && *home == '/') homes.emplace_back(home);
  }
  homes.emplace_back("/usr/local/cuda");
  return homes;
}

std::vector<int> toolkit_versions() {
  const Driver* api = usable_driver;
  if (api && api->version < 13000) return {12};
  return {13, 12};
}

SharedLibrary open_library(const std::string& what, const std::string& name,
                           const std::vector<int>& versions) {
  std::vector<std::string> candidates;
  for (const int version : versions) {
    const std::string file = "lib" + name + ".so." + std::to_string(version);
    // A handle from one version would be nonsense to the program's calls into another.
    if (dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD))
      return {what, {file}, ErrorCode::kUnsupported};
    candidates.push_back(file);
    for (std::string& home : toolkit_homes()) candidates.push_back(home.append("/lib64/") + file);
  }
  return {what, candidates, ErrorCode::kUnsupported};
}

}  // namespace ferry::cuda::detail
