#include "ferry/backends/cuda/detail/toolkit.h"

#include <cstdlib>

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

SharedLibrary open_library(const std::string& what, const std::string& name,
                           std::initializer_list<int> versions) {
  std::vector<std::string> candidates;
  for (const int version : versions) {
    const std::string file = "lib" + name + ".so." + std::to_string(version);
    candidates.push_back(file);
    for (std::string& home : toolkit_homes()) candidates.push_back(home.append("/lib64/") + file);
  }
  return {what, candidates, ErrorCode::kUnsupported};
}

}  // namespace ferry::cuda::detail
